// How this library fails: `return fail(error, WHERRY_ERROR_ARGUMENT, hint, "%zu ...", count)`.
#pragma once

#include "chat/libc.h"

#include <wherry/chat.h>

namespace wherry::chat {

[[gnu::format(printf, 3, 4)]] void print(char* to, size_t room, const char* format, ...);

[[gnu::format(printf, 4, 5)]] wherry_status fail(wherry_error* error, wherry_status status,
                                                 const char* hint, const char* format, ...);

wherry_status outOfMemory(wherry_error* error);
wherry_status nullArgument(wherry_error* error);

} // namespace wherry::chat
