#include "compiler/import/pretrained/pretrained.h"

#include "compiler/import/common/problems.h"
#include "compiler/import/language/decoder.h"
#include "compiler/import/language/genai.h"
#include "compiler/import/speech/whisper.h"
#include "io/gguf.h"
#include "io/settings.h"
#include "io/speech_rules.h"

#include <llvm/ADT/StringExtras.h>

namespace wherry {
namespace {

namespace fs = std::filesystem;

/// Hugging Face folders, by the model_type in their config.json.
struct Family {
  std::string_view type;
  std::unique_ptr<Pretrained> (*open)(const Path& folder, const Settings& config);
};

constexpr Family kFamilies[] = {
    {"gemma3", language::openFolder},    {"gemma3_text", language::openFolder},
    {"llama", language::openFolder},     {"phi3", language::openFolder},
    {"qwen2", language::openFolder},     {"qwen3", language::openFolder},
    {kWhisperType, speech::openWhisper},
};

std::unique_ptr<Pretrained> openFolder(const Path& folder) {
  std::error_code ignored;
  if (fs::is_regular_file(folder / "genai_config.json", ignored))
    return language::openGenAi(folder);
  if (!fs::is_regular_file(folder / "config.json", ignored))
    throw Error("it is a folder with no config.json or genai_config.json",
                "give the model's file, or the whole of its Hugging Face folder");
  Settings config = Settings::fromJson(folder / "config.json");
  std::string type = config.text("model_type");
  for (const Family& family : kFamilies)
    if (family.type == type)
      return family.open(folder, config);
  throw Error(format("its architecture, {}, is not supported", quote(type)),
              format("export it to ONNX; folders are read for {}",
                     llvm::join(llvm::map_range(kFamilies, std::mem_fn(&Family::type)), ", ")));
}

} // namespace

std::string Pretrained::methodNamed(const std::string& key) const {
  std::vector<std::string> all = methods();
  llvm::append_range(all, extraMethods());
  if (!key.empty() && !llvm::is_contained(all, key))
    throw Error(format("it has no method named {}", quote(key)),
                "its methods are " + llvm::join(all, ", "));
  return key.empty() ? all.front() : key;
}

std::unique_ptr<Pretrained> openPretrained(const Path& path) {
  if (std::error_code ignored; fs::is_directory(path, ignored))
    return namingFile(path, kDownloadAgain, [&] { return openFolder(path); });
  FileContents file(path);
  if (!isGguf(file.text()))
    return nullptr;
  return namingFile(path, kDownloadAgain, [&] { return language::openGguf(file); });
}

} // namespace wherry
