#include "chat/failure.h"

namespace wherry::chat {

void print(char* to, size_t room, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  libc::print(to, room, format, arguments);
  va_end(arguments);
}

wherry_status fail(wherry_error* error, wherry_status status, const char* hint, const char* format,
                   ...) {
  if (!error)
    return status;
  va_list arguments;
  va_start(arguments, format);
  libc::print(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  print(error->hint, sizeof error->hint, "%s", hint);
  return status;
}

wherry_status outOfMemory(wherry_error* error) {
  return fail(error, WHERRY_ERROR_RESOURCES, "", "out of memory for the text and its tokens");
}

wherry_status nullArgument(wherry_error* error) {
  return fail(error, WHERRY_ERROR_ARGUMENT, "", "an argument that the call needs is null");
}

} // namespace wherry::chat
