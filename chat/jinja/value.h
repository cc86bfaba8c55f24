// A template's values, which behave as Python's do, and the machine that holds them.
//
// Values never change, and all live until the rendering ends. One budget pays for every step and
// every allocation, so no template can take unbounded time or memory. After a failure the budget is
// spent: calls then give undefined values and loops end, so that few need to check.
#pragma once

#include "chat/unicode.h"

#include <wherry/chat.h>

namespace wherry::chat::jinja {

enum class Type : uint8_t {
  Undefined,
  None,
  Bool,
  Int,
  String,
  List,
  Tuple,
  Generator, ///< What `select` and `map` give. It is always true, and has no length.
  Dict,      ///< Its items are tuples of a key and a value.
  Namespace,
  Loop,  ///< Its items are all the loop's, and its number is the round.
  Macro, ///< Its number is its node, and its scope is where it was defined.
};

struct Scope;

struct Value {
  Type type = Type::Undefined;
  int32_t number = 0;
  Text text;
  Span<Value> items;
  Scope* scope = nullptr;

  static Value none() { return {Type::None}; }
  static Value boolean(bool truth) { return {Type::Bool, truth}; }
  static Value integer(int32_t number) { return {Type::Int, number}; }
  static Value string(Text text) { return {Type::String, 0, text}; }

  bool isNumber() const { return type == Type::Bool || type == Type::Int; }
  bool isArray() const { return type == Type::List || type == Type::Tuple; }
  bool isTrue() const;
};

template <size_t size>
constexpr Text literal(const Char (&text)[size]) {
  return {text, size - 1};
}

/// Whoever wrote them.
bool same(Text left, Text right);

struct Scope {
  struct Binding {
    Text name;
    Value value;
    Binding* next;
  };

  Scope* parent;
  Binding* first;
};

class Machine {
public:
  explicit Machine(wherry_error* error) : error_(error) {}
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  wherry_status status() const { return status_; }
  /// Of the template, for messages.
  uint32_t line = 0;

  /// A unit is a character that is read or kept.
  bool spend(uint64_t units);
  void allow(uint64_t units) { budget_ += status_ ? 0 : units; }

  /// Only the first failure counts. `format` may have one %s, for `detail`.
  Value fail(const char* format, Text detail = {});
  Value refuse(Text reason);
  Value wrongType(const Value& value);

  /// Counts a level of recursion for as long as it lives.
  class Level {
  public:
    explicit Level(Machine& machine);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --machine_.depth_; }
    explicit operator bool() const { return !machine_.status_; }

  private:
    Machine& machine_;
  };

  void append(List<Char>& to, Text text);
  void append(List<Value>& to, const Value& value);
  Value keep(const List<Char>& text);
  Value keep(const List<Value>& items, Type type);
  Value pair(const Value& first, const Value& second);

  /// Null after a failure, which the two below allow.
  Scope* newScope(Scope* parent);
  void bind(Scope* scope, Text name, const Value& value);
  Value lookUp(const Scope* scope, Text name);

  bool equal(const Value& left, const Value& right);
  /// Python's str().
  Text textOf(const Value& value);
  /// What a loop over it would see.
  Span<Value> itemsOf(const Value& value);
  /// Both `object[key]` and `object.key`.
  Value item(const Value& object, const Value& key);

private:
  void* allocate(size_t bytes);
  template <typename T>
  Span<T> copy(Span<T> elements, bool failed);
  Value loopItem(const Value& loop, Text name);

  wherry_error* error_;
  wherry_status status_ = WHERRY_OK;
  uint64_t budget_ = 32 << 20;
  uint32_t depth_ = 0;
  /// Each block starts with the address of the one before.
  void* block_ = nullptr;
  size_t used_ = 0, room_ = 0;
};

/// Takes kMostArguments values.
Value apply(Machine& machine, Function function, const Value* arguments);
Value applyToString(Machine& machine, Function function, const Value* arguments);
Value toJson(Machine& machine, const Value& value, const Value& indent);

/// Where `part` first is, or SIZE_MAX.
size_t search(Machine& machine, Text text, Text part);

} // namespace wherry::chat::jinja
