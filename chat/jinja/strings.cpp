// The methods of Python's strings, and JSON. A character that is copied keeps its user's mark.
#include "chat/failure.h"
#include "chat/jinja/value.h"

namespace wherry::chat::jinja {
namespace {

Text strip(Machine& machine, Text text, const Value& chars, bool left, bool right) {
  auto goes = [&](Char c) {
    return chars.type == Type::None ? isBlank(c) : search(machine, chars.text, {&c, 1}) != SIZE_MAX;
  };
  while (left && text.size && goes(text[0]))
    text = text.part(1);
  while (right && text.size && goes(text[text.size - 1]))
    --text.size;
  return text;
}

Value split(Machine& machine, Text text, const Value& separator, size_t most) {
  bool atBlanks = separator.type == Type::None;
  if (!atBlanks && !separator.text.size)
    return machine.fail("it splits at an empty string");
  List<Value> parts;
  while (!machine.status()) {
    text = strip(machine, text, separator, /*left=*/atBlanks, /*right=*/false);
    if (atBlanks && !text.size)
      break;
    size_t end = parts.size() >= most ? SIZE_MAX
                 : atBlanks           ? 0
                                      : search(machine, text, separator.text);
    while (atBlanks && end < text.size && !isBlank(text[end]))
      ++end;
    machine.append(parts, Value::string(text.part(0, end)));
    if (end >= text.size)
      break;
    text = text.part(end + separator.text.size);
  }
  return machine.keep(parts, Type::List);
}

Value replace(Machine& machine, Text text, Text old, Text with, size_t most) {
  List<Char> result;
  for (size_t at; most-- && (at = search(machine, text, old)) != SIZE_MAX;) {
    machine.append(result, text.part(0, at));
    machine.append(result, with);
    text = text.part(at + old.size);
    if (old.size)
      continue;
    if (!text.size)
      break;
    machine.append(result, text.part(0, 1));
    text = text.part(1);
  }
  machine.append(result, text);
  return machine.keep(result);
}

Value hasAffix(Machine& machine, Text text, const Value& wanted, bool atEnd) {
  for (const Value& one : wanted.type == Type::Tuple ? wanted.items : Span<Value>{&wanted, 1}) {
    if (one.type != Type::String || !machine.spend(one.text.size + 1))
      return machine.wrongType(one);
    size_t start = atEnd ? text.size - one.text.size : 0;
    if (one.text.size <= text.size && same(text.part(start, start + one.text.size), one.text))
      return Value::boolean(true);
  }
  return Value::boolean(false);
}

Value changeCase(Machine& machine, Text text, Function function) {
  List<Char> result;
  bool inWord = false;
  for (Char c : text) {
    if (codeOf(c) > 0x7F)
      return machine.fail("changing the case of text that is not ASCII is not supported");
    bool letter = (codeOf(c) | 0x20) - 'a' < 26;
    bool upper = function == Function::Upper || (function == Function::Title && !inWord) ||
                 (function == Function::Capitalize && !result.size());
    result.add(!letter ? c : upper ? c & ~Char{0x20} : c | 0x20);
    inWord = letter;
  }
  return machine.keep(result);
}

/// As Python's json.dumps, with ensure_ascii=False.
class JsonWriter {
public:
  JsonWriter(Machine& machine, int32_t indent) : machine_(machine), indent_(indent) {}

  List<Char> text;

  void write(const Value& value, size_t depth) {
    Machine::Level level(machine_);
    if (!level)
      return;
    if (value.type == Type::None)
      add(literal(U"null"));
    else if (value.type == Type::Bool)
      add(value.number ? literal(U"true") : literal(U"false"));
    else if (value.type == Type::Int)
      add(machine_.textOf(value));
    else if (value.type == Type::String)
      writeString(value.text);
    else if (value.isArray() || value.type == Type::Dict)
      writeItems(value, depth);
    else
      machine_.wrongType(value);
  }

private:
  void add(Text more) { machine_.append(text, more); }

  void writeString(Text string) {
    add(literal(U"\""));
    for (size_t at = 0; at < string.size && machine_.spend(4); ++at) {
      Char c = codeOf(string[at]);
      Bytes plain = bytesOf("\"\\\b\f\n\r\t"), named = bytesOf("\"\\bfnrt");
      char escape[8] = {};
      if (c < ' ')
        print(escape, sizeof escape, "\\u%04x", static_cast<unsigned>(c));
      for (size_t number = 0; number < plain.size; ++number)
        if (c == static_cast<Char>(plain[number]))
          print(escape, sizeof escape, "\\%c", named[number]);
      if (!readUtf8(bytesOf(escape), string[at] & kFromUser, text))
        text.add(string[at]);
    }
    add(literal(U"\""));
  }

  void newLine(size_t depth) {
    if (indent_ < 0)
      return;
    add(literal(U"\n"));
    for (uint64_t left = uint64_t{depth} * indent_; left && !machine_.status(); --left)
      add(literal(U" "));
  }

  void writeItems(const Value& value, size_t depth) {
    bool isDict = value.type == Type::Dict;
    add(isDict ? literal(U"{") : literal(U"["));
    for (size_t at = 0; at < value.items.size && !machine_.status(); ++at) {
      Value item = value.items[at];
      if (at)
        add(indent_ < 0 ? literal(U", ") : literal(U","));
      newLine(depth + 1);
      if (Value key = item.items[0]; isDict) {
        bool quoted = key.type == Type::String;
        add(quoted ? Text{} : literal(U"\""));
        write(key, depth + 1);
        add(quoted ? literal(U": ") : literal(U"\": "));
      }
      write(isDict ? item.items[1] : item, depth + 1);
    }
    if (value.items.size)
      newLine(depth);
    add(isDict ? literal(U"}") : literal(U"]"));
  }

  Machine& machine_;
  /// Negative for one line.
  int32_t indent_;
};

} // namespace

size_t search(Machine& machine, Text text, Text part) {
  for (size_t at = 0; at + part.size <= text.size; ++at) {
    size_t matched = 0;
    while (matched < part.size && codeOf(text[at + matched]) == codeOf(part[matched]))
      ++matched;
    if (!machine.spend(matched + 1))
      break;
    if (matched == part.size)
      return at;
  }
  return SIZE_MAX;
}

Value toJson(Machine& machine, const Value& value, const Value& indent) {
  if (indent.type != Type::None && (indent.type != Type::Int || indent.number < 0))
    return machine.wrongType(indent);
  JsonWriter writer(machine, indent.type == Type::Int ? indent.number : -1);
  writer.write(value, 0);
  return machine.keep(writer.text);
}

Value applyToString(Machine& machine, Function function, const Value* arguments) {
  const Value &first = arguments[1], &second = arguments[2];
  Text text = arguments[0].text;
  if (arguments[0].type != Type::String || !machine.spend(text.size))
    return machine.wrongType(arguments[0]);
  bool allowsNone = function <= Function::Split;
  if (function <= Function::Find && first.type != Type::String &&
      !(allowsNone && first.type == Type::None))
    return machine.wrongType(first);
  auto limit = [](const Value& count) -> size_t {
    return count.isNumber() && count.number >= 0 ? count.number : SIZE_MAX;
  };
  switch (function) {
  case Function::Strip:
  case Function::StripLeft:
  case Function::StripRight:
    return Value::string(strip(machine, text, first, function != Function::StripRight,
                               function != Function::StripLeft));
  case Function::Split: return split(machine, text, first, limit(second));
  case Function::Replace:
    return replace(machine, text, first.text, machine.textOf(second), limit(arguments[3]));
  case Function::Find:
    return Value::integer(static_cast<int32_t>(search(machine, text, first.text)));
  case Function::StartsWith:
  case Function::EndsWith: return hasAffix(machine, text, first, function == Function::EndsWith);
  default: return changeCase(machine, text, function);
  }
}

} // namespace wherry::chat::jinja
