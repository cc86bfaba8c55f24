// A chat template, as Jinja renders it in the environment that `transformers` sets up.
#pragma once

#include "chat/format.h"

#include <wherry/chat.h>

namespace wherry::chat::jinja {

/// Checks a message, and adds its content, marked as the user's.
wherry_status readMessage(const wherry_message& message, List<Char>& content, wherry_error* error);

/// Whatever of `prompt` came from a message's content or from a variable is marked as the user's.
wherry_status render(const wherry_tokenizer& tables, Span<wherry_message> messages,
                     Span<wherry_variable> variables, List<Char>& prompt, wherry_error* error);

} // namespace wherry::chat::jinja
