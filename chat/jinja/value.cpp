#include "chat/jinja/value.h"

#include "chat/failure.h"

namespace wherry::chat::jinja {
namespace {

constexpr uint32_t kDeepest = 200;
constexpr size_t kBlockBytes = 64 << 10;

/// For a message: on one line, and cut short if it is long.
const char* shown(Text text, List<char>& bytes) {
  for (Char c : text.part(0, 200)) {
    Char plain = codeOf(c) < ' ' || codeOf(c) - 0x7F < 0x21 ? ' ' : c;
    writeUtf8({&plain, 1}, bytes);
  }
  bytes.add('\0');
  return bytes.failed() ? "" : bytes.data();
}

} // namespace

bool Value::isTrue() const {
  return type == Type::Generator || type > Type::Dict || number || text.size || items.size;
}

bool same(Text left, Text right) {
  size_t at = 0;
  while (left.size == right.size && at < left.size && codeOf(left[at]) == codeOf(right[at]))
    ++at;
  return at == left.size && at == right.size;
}

Machine::~Machine() {
  while (void* block = block_) {
    block_ = *static_cast<void**>(block);
    libc::release(block);
  }
}

bool Machine::spend(uint64_t units) {
  if (units > budget_)
    fail("it takes more time or memory than any chat template should");
  budget_ -= status_ ? 0 : units;
  return !status_;
}

Value Machine::fail(const char* format, Text detail) {
  if (status_)
    return {};
  char cause[900];
  List<char> bytes;
  print(cause, sizeof cause, format, shown(detail, bytes));
  status_ = chat::fail(error_, WHERRY_ERROR_TEMPLATE,
                       "mend the model's chat template, or write the prompt yourself (--raw)",
                       "the chat template fails at line %u: %s", line, cause);
  return {};
}

Value Machine::refuse(Text reason) {
  List<char> bytes;
  if (!status_)
    status_ = chat::fail(error_, WHERRY_ERROR_TEMPLATE, "",
                         "the chat template refuses the messages: %s", shown(reason, bytes));
  return {};
}

Value Machine::wrongType(const Value& value) {
  constexpr Text kNames[] = {literal(U"an undefined value"),
                             literal(U"none"),
                             literal(U"a boolean"),
                             literal(U"an integer"),
                             literal(U"a string"),
                             literal(U"a list"),
                             literal(U"a tuple"),
                             literal(U"a generator"),
                             literal(U"a dictionary"),
                             literal(U"a namespace"),
                             literal(U"a loop"),
                             literal(U"a macro")};
  return fail("%s cannot be used there", kNames[static_cast<size_t>(value.type)]);
}

Machine::Level::Level(Machine& machine) : machine_(machine) {
  if (++machine.depth_ > kDeepest)
    machine.fail("it is nested too deeply");
  machine.spend(4);
}

void* Machine::allocate(size_t bytes) {
  constexpr size_t kHead = 16;
  bytes = (bytes + 7) & -8;
  if (!spend(bytes / sizeof(Char)))
    return nullptr;
  if (bytes > room_ - used_ || !block_) {
    size_t room = kHead + (bytes > kBlockBytes ? bytes : kBlockBytes);
    void* block = libc::reallocate(nullptr, room);
    if (!block) {
      status_ = outOfMemory(error_);
      return nullptr;
    }
    *static_cast<void**>(block) = block_;
    block_ = block;
    used_ = kHead;
    room_ = room;
  }
  used_ += bytes;
  return static_cast<char*>(block_) + used_ - bytes;
}

template <typename T>
Span<T> Machine::copy(Span<T> elements, bool failed) {
  if (failed && !status_)
    status_ = outOfMemory(error_);
  void* memory = elements.size ? allocate(elements.size * sizeof(T)) : nullptr;
  if (!memory)
    return {};
  __builtin_memcpy(memory, elements.data, elements.size * sizeof(T));
  return {static_cast<const T*>(memory), elements.size};
}

void Machine::append(List<Char>& to, Text text) {
  if (spend(text.size + 1))
    to.add(text);
}

void Machine::append(List<Value>& to, const Value& value) {
  if (spend(sizeof value / sizeof(Char)))
    to.add(value);
}

Value Machine::keep(const List<Char>& text) {
  return Value::string(copy(text.span(), text.failed()));
}

Value Machine::keep(const List<Value>& items, Type type) {
  return {.type = type, .items = copy(items.span(), items.failed())};
}

Value Machine::pair(const Value& first, const Value& second) {
  const Value both[] = {first, second};
  return {.type = Type::Tuple, .items = copy<Value>({both, 2}, false)};
}

Scope* Machine::newScope(Scope* parent) {
  auto* scope = static_cast<Scope*>(allocate(sizeof(Scope)));
  if (scope)
    *scope = {parent, nullptr};
  return scope;
}

void Machine::bind(Scope* scope, Text name, const Value& value) {
  if (!scope)
    return;
  Scope::Binding** link = &scope->first;
  while (*link && spend(name.size + 1) && !same((*link)->name, name))
    link = &(*link)->next;
  Scope::Binding* next = *link ? (*link)->next : nullptr;
  if (!*link)
    *link = static_cast<Scope::Binding*>(allocate(sizeof(Scope::Binding)));
  if (*link)
    **link = {name, value, next};
}

Value Machine::lookUp(const Scope* scope, Text name) {
  for (; scope; scope = scope->parent)
    for (const Scope::Binding* binding = scope->first; binding; binding = binding->next)
      if (!spend(binding->name.size == name.size ? name.size + 1 : 1) || same(binding->name, name))
        return binding->value;
  return {};
}

bool Machine::equal(const Value& left, const Value& right) {
  Level level(*this);
  if (!level || (left.type != right.type && !(left.isNumber() && right.isNumber())) ||
      left.number != right.number || left.scope != right.scope ||
      left.items.size != right.items.size || left.text.size != right.text.size)
    return false;
  for (size_t at = 0; at < left.items.size; ++at) {
    Value own = left.items[at];
    if (left.type == Type::Dict ? !equal(own.items[1], item(right, own.items[0]))
                                : !equal(own, right.items[at]))
      return false;
  }
  return spend(left.text.size) && same(left.text, right.text);
}

Text Machine::textOf(const Value& value) {
  switch (value.type) {
  case Type::Undefined:
  case Type::String: return value.text;
  case Type::None: return literal(U"None");
  case Type::Bool: return value.number ? literal(U"True") : literal(U"False");
  case Type::Int: {
    char digits[16];
    List<Char> text;
    print(digits, sizeof digits, "%d", value.number);
    readUtf8(bytesOf(digits), 0, text);
    return keep(text).text;
  }
  default: return fail("printing a list or a dictionary is not supported, except by tojson").text;
  }
}

Span<Value> Machine::itemsOf(const Value& value) {
  if (value.isArray() || value.type == Type::Generator || value.type == Type::Undefined)
    return spend(value.items.size) ? value.items : Span<Value>{};
  if (value.type != Type::String && value.type != Type::Dict)
    return wrongType(value).items;
  List<Value> items;
  for (size_t at = 0; at < value.text.size && !status_; ++at)
    append(items, Value::string(value.text.part(at, at + 1)));
  for (const Value& entry : value.items)
    append(items, entry.items[0]);
  return keep(items, Type::List).items;
}

Value Machine::loopItem(const Value& loop, Text name) {
  int32_t at = loop.number, count = static_cast<int32_t>(loop.items.size);
  const struct {
    Text name;
    Value value;
  } members[] = {{literal(U"index"), Value::integer(at + 1)},
                 {literal(U"index0"), Value::integer(at)},
                 {literal(U"revindex"), Value::integer(count - at)},
                 {literal(U"revindex0"), Value::integer(count - at - 1)},
                 {literal(U"length"), Value::integer(count)},
                 {literal(U"first"), Value::boolean(at == 0)},
                 {literal(U"last"), Value::boolean(at == count - 1)},
                 {literal(U"previtem"), loop.items[at - 1]},
                 {literal(U"nextitem"), loop.items[at + 1]}};
  for (const auto& member : members)
    if (same(member.name, name))
      return member.value;
  return fail("loop.%s is not supported", name);
}

Value Machine::item(const Value& object, const Value& key) {
  size_t at = key.number + (key.number < 0 ? object.text.size + object.items.size : 0);
  switch (object.type) {
  case Type::Undefined: return fail("it reads '%s' of an undefined value", key.text);
  case Type::String:
    return key.isNumber() && at < object.text.size ? Value::string(object.text.part(at, at + 1))
                                                   : Value{};
  case Type::List:
  case Type::Tuple: return key.isNumber() ? object.items[at] : Value{};
  case Type::Dict:
    for (size_t entry = 0; entry < object.items.size && !status_; ++entry)
      if (equal(object.items[entry].items[0], key))
        return object.items[entry].items[1];
    return {};
  case Type::Namespace: return lookUp(object.scope, key.text);
  case Type::Loop: return loopItem(object, key.text);
  default: return {};
  }
}

} // namespace wherry::chat::jinja
