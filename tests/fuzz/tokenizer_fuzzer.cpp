// Any tokenizer.json or GGUF vocabulary is either refused, or encodes text into tokens that it has.
#include "base/error.h"
#include "chat/pack/source.h"
#include "io/gguf.h"

#include <wherry/chat.hpp>

using namespace wherry;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::string_view file(data, size);
  std::string packed;
  try {
    std::optional<chat::TextSource> source =
        isGguf(file) ? chat::readGguf(GgufFile(file)) : chat::readTokenizerJson(file);
    if (!source)
      return 0;
    source->before = source->after = {};
    packed = chat::pack(std::move(*source), 0).bytes;
  } catch (const Error&) {
    return 0;
  }
  Tokenizer tokenizer(packed);
  for (uint32_t flags : {0, 1}) {
    std::vector<int32_t> tokens = tokenizer.encode(
        " It's 1234  e\u0323\u0301\u1100\u1161 <s> the\n\n<|im_end|>\u2581\U0001F600 ", flags);
    for (size_t token : tokens)
      if (token >= tokenizer.size())
        std::abort();
    // What is decoded is UTF-8, or this would throw.
    tokenizer.encode(tokenizer.decode(tokens, flags));
  }
  return 0;
}
