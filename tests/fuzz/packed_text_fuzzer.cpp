// The host reads the tables of a module that is for another device, and so need not be trusted.
// Whatever they hold, no call reads outside them or fails to end.
#include "chat/pack/source.h"

#include <wherry/chat.hpp>

using namespace wherry;

/// The input is a list of changes to sound tables: an offset of two bytes, and a byte for there.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::string kSound = [] {
    chat::TextSource source;
    source.tokens = {"a", "b", "ab", "\u2581", "\u2581ab", "<0x0A>"};
    source.merges = {{"a", "b"}, {"\u2581", "ab"}};
    source.added = {{6, "<s>", true}, {7, "b b", false, true, true, true}};
    source.rules = {.prependsMark = true, .marksSpacesEarly = true};
    source.byteFallback = true;
    source.chatTemplate =
        "{% macro f(x) %}{{ x | trim }}{% endmacro %}{% set n = namespace(a=[1]) %}"
        "{% for m in messages if m %}{% set n.a = f(m.content[1:]) %}{% endfor %}"
        "{% if n and 1 %}{{ {'k': n.a} | tojson }}{% endif %}";
    return chat::pack(std::move(source), 0).bytes;
  }();
  std::string packed = kSound;
  for (size_t at = 0; at + 3 <= size; at += 3)
    packed[(data[at] | data[at + 1] << 8) % packed.size()] = static_cast<char>(data[at + 2]);
  try {
    Tokenizer tokenizer(packed);
    tokenizer.find("ab");
    tokenizer.decode(tokenizer.encode("ab <s> b b\n1 e\u0301", WHERRY_TEXT_FRAMED));
    tokenizer.apply_template({{"user", "ab ab"}});
  } catch (const RuntimeError&) {
    return 0;
  }
  return 0;
}
