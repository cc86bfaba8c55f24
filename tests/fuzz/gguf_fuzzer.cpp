// Any bytes are either refused with an Error, or are metadata and tensors that can all be read, and
// perhaps the description of a model.
#include "base/error.h"
#include "compiler/import/language/description.h"
#include "io/gguf.h"

using namespace wherry;

namespace {

void attempt(auto work) {
  try {
    work();
  } catch (const Error&) {
    return;
  }
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  attempt([&] {
    GgufFile file({data, size});
    for (const auto& entry : file.metadata()) {
      attempt([&] { entry.second.texts(); });
      attempt([&] { Settings::fromGguf(file, entry.first); });
    }
    Checkpoint weights(file.tensors(), {});
    for (const auto& entry : file.tensors())
      attempt([&] { weights.floats(entry.first, entry.second.dims); });
    language::describeGguf(file, weights);
  });
  return 0;
}
