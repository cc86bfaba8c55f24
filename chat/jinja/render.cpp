#include "chat/jinja/render.h"

#include "chat/failure.h"
#include "chat/jinja/value.h"
#include "chat/tokenizer.h"

namespace wherry::chat::jinja {
namespace {

class Renderer {
public:
  Renderer(const wherry_tokenizer& tables, Machine& machine)
      : tables_(tables), nodes_(tables[tables.nodes]), machine_(machine) {}

  /// It returns the Break or the Continue that ended it, if one did.
  Op execute(size_t index, Scope* scope, List<Char>& output) {
    Node node = nodes_[index];
    size_t child = node.firstChild;
    Machine::Level level(machine_);
    if (!level)
      return Op::Break;
    machine_.line = node.line;
    Op flow = Op::Absent;
    switch (node.op) {
    case Op::Block:
      for (size_t at = 0; at < node.childCount && flow == Op::Absent; ++at)
        flow = execute(child + at, scope, output);
      break;
    case Op::Print: machine_.append(output, machine_.textOf(evaluate(child, scope))); break;
    case Op::If:
      for (size_t at = 0; at < node.childCount && !machine_.status(); at += 2)
        if (evaluate(child + at, scope).isTrue())
          return execute(child + at + 1, scope, output);
      break;
    case Op::For: return loop(child, scope, output);
    case Op::Set: assign(nodes_[child], evaluate(child + 1, scope), scope); break;
    case Op::Macro:
      machine_.bind(scope, nameOf(node),
                    {.type = Type::Macro, .number = static_cast<int32_t>(index), .scope = scope});
      break;
    case Op::Break:
    case Op::Continue: return node.op;
    default: evaluate(index, scope);
    }
    return flow;
  }

private:
  Text nameOf(const Node& node) const { return tables_[tables_[tables_.strings][node.value]]; }

  void assign(const Node& target, const Value& value, Scope* scope) {
    if (target.op == Op::Name)
      return machine_.bind(scope, nameOf(target), value);
    if (target.op == Op::Apply) {
      Value object = evaluate(target.firstChild, scope);
      if (object.type != Type::Namespace)
        machine_.fail("it sets an attribute of what is no namespace");
      return machine_.bind(object.scope, nameOf(nodes_[target.firstChild + 1]), value);
    }
    Span<Value> items = machine_.itemsOf(value);
    if (items.size != target.childCount)
      machine_.fail("it unpacks the wrong number of values");
    for (size_t at = 0; at < items.size; ++at)
      machine_.bind(scope, nameOf(nodes_[target.firstChild + at]), items[at]);
  }

  /// Each round has a scope of its own.
  Op loop(size_t child, Scope* outer, List<Char>& output) {
    Node target = nodes_[child];
    Span<Value> items = machine_.itemsOf(evaluate(child + 1, outer));
    if (nodes_[child + 2].op != Op::Absent) {
      List<Value> kept;
      Scope* scope = machine_.newScope(outer);
      for (const Value& item : items) {
        assign(target, item, scope);
        if (evaluate(child + 2, scope).isTrue())
          machine_.append(kept, item);
      }
      items = machine_.keep(kept, Type::List).items;
    }
    // As in Jinja, `else` runs unless some round reached the end of the body.
    bool completed = false;
    Op flow = Op::Absent;
    for (size_t at = 0; at < items.size && flow != Op::Break; ++at) {
      Scope* scope = machine_.newScope(outer);
      machine_.bind(scope, literal(U"loop"),
                    {.type = Type::Loop, .number = static_cast<int32_t>(at), .items = items});
      assign(target, items[at], scope);
      flow = execute(child + 3, scope, output);
      completed |= flow == Op::Absent;
    }
    return completed ? Op::Absent : execute(child + 4, machine_.newScope(outer), output);
  }

  Value capture(size_t block, Scope* scope) {
    List<Char> text;
    execute(block, scope, text);
    return machine_.keep(text);
  }

  Span<Node> childrenOf(const Node& node) const {
    return nodes_.part(node.firstChild).part(0, node.childCount);
  }

  Value call(const Node& node, Scope* caller) {
    Value macro = machine_.lookUp(caller, nameOf(node));
    if (macro.type != Type::Macro)
      return machine_.fail("it calls '%s', which is no macro or supported function", nameOf(node));
    Node definition = nodes_[macro.number];
    Span<Node> parameters = childrenOf(definition).part(1), arguments = childrenOf(node);
    Scope* scope = machine_.newScope(macro.scope);
    size_t used = 0;
    for (size_t at = 0; at < parameters.size && machine_.spend(arguments.size + 1); ++at) {
      Text name = nameOf(parameters[at]);
      size_t given =
          at < arguments.size && arguments[at].op != Op::Keyword ? node.firstChild + at : 0;
      for (const Node& argument : arguments)
        if (!given && argument.op == Op::Keyword && machine_.spend(name.size) &&
            same(nameOf(argument), name))
          given = argument.firstChild;
      used += given != 0;
      machine_.bind(scope, name,
                    given ? evaluate(given, caller) : evaluate(parameters[at].firstChild, scope));
    }
    if (used < arguments.size)
      return machine_.fail("the macro '%s' does not take those arguments", nameOf(node));
    return capture(definition.firstChild, scope);
  }

  Value collect(const Node& node, Scope* scope) {
    List<Value> items;
    for (size_t at = 0; at < node.childCount && !machine_.status(); ++at) {
      Value value = evaluate(node.firstChild + at, scope);
      size_t place = items.size();
      if (node.op == Op::Dict) {
        for (place = 0; place < items.size() && !machine_.equal(items[place].items[0], value);)
          ++place;
        value = machine_.pair(value, evaluate(node.firstChild + ++at, scope));
      }
      if (place < items.size())
        items[place] = value;
      else
        machine_.append(items, value);
    }
    return machine_.keep(items, node.op == Op::Dict    ? Type::Dict
                                : node.op == Op::Tuple ? Type::Tuple
                                                       : Type::List);
  }

  Value applyFunction(const Node& node, Scope* scope) {
    Value arguments[kMostArguments];
    for (size_t at = 0; at < node.childCount && at < kMostArguments; ++at)
      arguments[at] = evaluate(node.firstChild + at, scope);
    machine_.line = node.line;
    return apply(machine_, static_cast<Function>(node.value), arguments);
  }

  Value evaluate(size_t index, Scope* scope) {
    Node node = nodes_[index];
    size_t child = node.firstChild;
    Machine::Level level(machine_);
    switch (level ? node.op : Op::Absent) {
    case Op::Unsupported: machine_.line = node.line; return machine_.fail("%s", nameOf(node));
    case Op::None: return Value::none();
    case Op::Bool: return Value::boolean(node.value);
    case Op::Int: return Value::integer(node.value);
    case Op::String: return Value::string(nameOf(node));
    case Op::Name: return machine_.lookUp(scope, nameOf(node));
    case Op::List:
    case Op::Tuple:
    case Op::Dict: return collect(node, scope);
    case Op::Namespace: {
      Scope* own = machine_.newScope(nullptr);
      for (const Node& keyword : childrenOf(node))
        machine_.bind(own, nameOf(keyword), evaluate(keyword.firstChild, scope));
      return {.type = Type::Namespace, .scope = own};
    }
    case Op::Capture: return capture(child, machine_.newScope(scope));
    case Op::And:
    case Op::Or: {
      Value left = evaluate(child, scope);
      return left.isTrue() == (node.op == Op::Or) ? left : evaluate(child + 1, scope);
    }
    case Op::Conditional: return evaluate(child + (evaluate(child, scope).isTrue() ? 1 : 2), scope);
    case Op::Call: return call(node, scope);
    case Op::Apply: return applyFunction(node, scope);
    default: return {};
    }
  }

  const wherry_tokenizer& tables_;
  Span<Node> nodes_;
  Machine& machine_;
};

/// Longer conversations may take more work.
Value keepInput(Machine& machine, List<Char>& text) {
  constexpr uint64_t kUnitsForEachChar = 64, kUnitsForEachText = 4096;
  machine.allow(kUnitsForEachText + text.size() * kUnitsForEachChar);
  Value value = machine.keep(text);
  text.clear();
  return value;
}

wherry_status bindMessages(Machine& machine, Scope* scope, Span<wherry_message> messages,
                           wherry_error* error) {
  List<Value> all;
  List<Char> text;
  for (const wherry_message& message : messages) {
    if (wherry_status status = readMessage(message, text, error))
      return status;
    Value content = keepInput(machine, text);
    readUtf8(bytesOf(message.role), 0, text);
    List<Value> entries;
    entries.add(machine.pair(Value::string(literal(U"role")), keepInput(machine, text)));
    entries.add(machine.pair(Value::string(literal(U"content")), content));
    all.add(machine.keep(entries, Type::Dict));
  }
  machine.bind(scope, literal(U"messages"), machine.keep(all, Type::List));
  return WHERRY_OK;
}

wherry_status bindVariables(Machine& machine, Scope* scope, Span<wherry_variable> variables,
                            wherry_error* error) {
  if (!variables.data && variables.size)
    return nullArgument(error);
  List<Char> text;
  for (const wherry_variable& variable : variables) {
    bool isText = variable.type == WHERRY_VARIABLE_TEXT;
    if (!variable.name || (isText && !variable.text))
      return nullArgument(error);
    Value value = variable.type == WHERRY_VARIABLE_BOOL ? Value::boolean(variable.number)
                                                        : Value::integer(variable.number);
    if (isText) {
      if (wherry_status status =
              readText(bytesOf(variable.text), kFromUser, "a variable", text, error))
        return status;
      value = keepInput(machine, text);
    }
    readUtf8(bytesOf(variable.name), 0, text);
    machine.bind(scope, keepInput(machine, text).text, value);
  }
  return WHERRY_OK;
}

} // namespace

wherry_status readMessage(const wherry_message& message, List<Char>& content, wherry_error* error) {
  if (!message.role || (!message.content && message.content_size))
    return nullArgument(error);
  // Templates build control tokens from roles, so a role cannot be marked as the user's.
  bool isWord = *message.role;
  for (uint8_t c : bytesOf(message.role))
    isWord &= (c | 0x20U) - 'a' < 26 || c - 0x30U < 10 || c == '_';
  if (!isWord)
    return fail(error, WHERRY_ERROR_ARGUMENT, "use system, user or assistant",
                "a message's role must be one word of letters, digits and underscores");
  return readText({message.content, message.content_size}, kFromUser, "the message", content,
                  error);
}

wherry_status render(const wherry_tokenizer& tables, Span<wherry_message> messages,
                     Span<wherry_variable> variables, List<Char>& prompt, wherry_error* error) {
  if (!tables.nodes.count)
    return fail(error, WHERRY_ERROR_TEMPLATE,
                "use its instruction-tuned version, or have it continue plain text (--raw)",
                "the model has no chat template");
  Machine machine(error);
  Scope* scope = machine.newScope(nullptr);
  machine.bind(scope, literal(U"add_generation_prompt"), Value::boolean(true));
  machine.bind(scope, literal(U"tools"), Value::none());
  machine.bind(scope, literal(U"documents"), Value::none());
  // Templates ask whether these are defined. The parser has already resolved calls of them.
  machine.bind(scope, literal(U"strftime_now"), Value::boolean(true));
  machine.bind(scope, literal(U"raise_exception"), Value::boolean(true));
  for (const NamedText& named : tables[tables.names])
    machine.bind(scope, tables[named.name], Value::string(tables[named.text]));
  wherry_status status = bindVariables(machine, scope, variables, error);
  if (!status)
    status = bindMessages(machine, scope, messages, error);
  if (status)
    return status;
  Renderer(tables, machine).execute(0, scope, prompt);
  return !machine.status() && prompt.failed() ? outOfMemory(error) : machine.status();
}

} // namespace wherry::chat::jinja
