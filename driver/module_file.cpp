#include "driver/module_file.h"

#include "base/error.h"

#include <wherry/runtime.h>

namespace wherry {

bool isCompiled(const Path& path) {
  if (std::error_code ignored; std::filesystem::is_fifo(path, ignored))
    throw Error(
        format("{} is a pipe, and a model or module is read more than once", quote(path.string())),
        "save it to a file first");
  return FileContents(path).text().starts_with("\177ELF");
}

ModuleInfo describeModule(const Path& path) {
  FileContents file(path);
  const char* json = nullptr;
  size_t size = 0;
  wherry_error error;
  if (wherry_read_description(file.bytes().data(), file.bytes().size(), path.c_str(), &json, &size,
                              &error) != WHERRY_OK)
    throw Error(error.message, error.hint);
  try {
    return moduleInfoFromJson({json, size});
  } catch (const Error& problem) {
    throw Error(format("cannot use {}: {}", quote(path.string()), problem.what()), problem.hint());
  }
}

} // namespace wherry
