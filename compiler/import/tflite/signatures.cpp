#include "compiler/import/tflite/signatures.h"

#include "compiler/import/common/problems.h"
#include "compiler/import/tflite/file.h"
#include "compiler/import/tflite/model.h"

namespace wherry {

using namespace tflite_import;

std::vector<std::string> signaturesOf(const Path& model) {
  FileContents contents(model);
  std::vector<std::string> keys;
  if (isTflite(contents.text()))
    namingFile(model, kDamaged, [&] {
      File file(contents.text());
      for (const fb::SignatureDef* signature : listOf(file.model().signature_defs()))
        keys.push_back(textOf(signature->signature_key()));
    });
  return keys;
}

} // namespace wherry
