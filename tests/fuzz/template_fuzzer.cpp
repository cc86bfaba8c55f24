// Any chat template either fails with an error, or gives a prompt in which the user's text has not
// become a control token.
#include "chat/pack/source.h"

#include <wherry/chat.hpp>

#include <algorithm>

using namespace wherry;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::string_view text(data, size);
  chat::TextSource source;
  source.tokens = {"a"};
  source.added = {{1, "\u2603", /*control=*/true}};
  source.chatTemplate = text;
  std::string packed = chat::pack(std::move(source), 0).bytes;
  try {
    Tokenizer::Prompt prompt = Tokenizer(packed).apply_template(
        {{"system", " a \u2603"}, {"user", "\u2603"}, {"assistant", "<think>\u2603</think>\n"}});
    bool mayHaveItsOwn = text.find_first_of("\\\xE2") != std::string_view::npos;
    if (!mayHaveItsOwn && std::ranges::count(prompt.tokens, 1))
      std::abort();
  } catch (const RuntimeError& error) {
    if (error.status() != WHERRY_ERROR_TEMPLATE)
      throw;
  }
  return 0;
}
