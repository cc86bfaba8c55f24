#include "driver/attachment.h"

#include "base/error.h"

#include <wherry/runtime.h>

namespace wherry {

std::string readAttachment(const Path& module, const char* name) {
  FileContents file(module);
  const void* data = nullptr;
  size_t size = 0;
  wherry_error error;
  if (wherry_read_attachment(file.bytes().data(), file.bytes().size(), module.c_str(), name, &data,
                             &size, &error) != WHERRY_OK)
    throw Error(ErrorKind::Module, error.message, error.hint);
  return data ? std::string(static_cast<const char*>(data), size) : "";
}

} // namespace wherry
