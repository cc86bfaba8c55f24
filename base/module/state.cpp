#include "base/module/state.h"

#include "base/error.h"

#include <algorithm>
#include <set>

namespace wherry {
namespace {

using Tensors = std::vector<TensorInfo>;
using Names = std::vector<std::string>;

/// The TFLite importer names the two ends of a variable so.
constexpr std::string_view kVariableIn = "state_in/", kVariableOut = "state_out/";

/// An output's name, and a state's.
using Tie = std::pair<std::string, std::string>;

std::optional<size_t> positionOf(std::string_view name, const Tensors& tensors) {
  auto found = std::ranges::find(tensors, name, &TensorInfo::name);
  return found == tensors.end() ? std::nullopt : std::optional<size_t>(found - tensors.begin());
}

Names namesOf(std::span<const ModuleInfo> methods, Tensors ModuleInfo::* side) {
  Names names;
  std::set<std::string> seen;
  for (const ModuleInfo& method : methods)
    for (const TensorInfo& tensor : method.*side)
      if (seen.insert(tensor.name).second)
        names.push_back(tensor.name);
  return names;
}

std::string listed(const Names& names) {
  std::string text;
  for (const std::string& name : names)
    text += (text.empty() ? "" : ", ") + quote(name);
  return text;
}

/// `to`, with what each `*` of `from` stands for in `name`: the least that it can, but for the
/// last.
std::optional<std::string> translate(std::string_view name, std::string_view from,
                                     std::string_view to) {
  std::string result;
  for (size_t star; (star = from.find('*')) != from.npos;) {
    if (!name.starts_with(from.substr(0, star)))
      return std::nullopt;
    name.remove_prefix(star);
    from.remove_prefix(star + 1);
    size_t next = from.find('*');
    size_t length = next != from.npos      ? name.find(from.substr(0, next))
                    : name.ends_with(from) ? name.size() - from.size()
                                           : name.npos;
    if (length == name.npos)
      return std::nullopt;
    result.append(to.substr(0, to.find('*'))).append(name.substr(0, length));
    to.remove_prefix(to.find('*') + 1);
    name.remove_prefix(length);
  }
  return name == from ? std::optional(result.append(to)) : std::nullopt;
}

/// Names may hold `=` and `*`, so only the model can say where a tie splits, and what is a pattern.
std::vector<Tie> expand(std::string_view tie, const Names& outputs, const Names& inputs) {
  for (size_t at = tie.find('='); at != tie.npos; at = tie.find('=', at + 1)) {
    std::string from(tie.substr(0, at)), to(tie.substr(at + 1));
    if (std::ranges::count(outputs, from) && std::ranges::count(inputs, to))
      return {{from, to}};
    if (!std::ranges::count(from, '*') ||
        std::ranges::count(from, '*') != std::ranges::count(to, '*'))
      continue;
    std::vector<Tie> ties;
    for (const std::string& output : outputs) {
      std::optional<std::string> input = translate(output, from, to);
      if (input && !std::ranges::count(inputs, *input))
        throw Error(format("--state {} ties the output {} to {}, which is no input", quote(tie),
                           quote(output), quote(*input)),
                    format("narrow the pattern; the inputs are {}", listed(inputs)));
      if (input)
        ties.emplace_back(output, *input);
    }
    if (!ties.empty())
      return ties;
  }
  throw Error(format("--state {} does not name an output and then an input", quote(tie)),
              format("write it as OUT=IN, with as many * on each side; the outputs are {}, and the "
                     "inputs are {}",
                     listed(outputs), listed(inputs)));
}

void requireAlike(const TensorInfo& input, const TensorInfo& other, const char* role) {
  bool alike = input.type == other.type && input.shape.size() == other.shape.size();
  for (size_t axis = 0; alike && axis < input.shape.size(); ++axis) {
    Range in = input.shape[axis].range(), out = other.shape[axis].range();
    alike = in.low <= out.high && out.low <= in.high;
  }
  if (!alike)
    throw Error(format("the two ends of a state differ: the {} {} is {} {}, and the input {} "
                       "is {} {}",
                       role, quote(other.name), nameOf(other.type), toString(other.shape),
                       quote(input.name), nameOf(input.type), toString(input.shape)),
                "tie each output to the input that it replaces; a size that grows must be left "
                "free in the input, and not be fixed by --shape or --dim");
}

/// That of its first reader, but for any size that a later one leaves free.
TensorInfo describeState(const std::string& name, std::span<const ModuleInfo> methods) {
  std::optional<TensorInfo> state;
  for (const ModuleInfo& method : methods) {
    std::optional<size_t> at = positionOf(name, method.inputs);
    if (!at)
      continue;
    const TensorInfo& input = method.inputs[*at];
    requireAlike(state ? *state : state.emplace(input), input, "input");
    // Of a TFLite model's signatures, only some may call what initialises a variable.
    if (input.initial && !isAllZeros(*input.initial))
      state->initial = input.initial;
    for (size_t axis = 0; axis < input.shape.size(); ++axis)
      if (state->shape[axis].isConstant())
        state->shape[axis] = input.shape[axis];
  }
  return state.value();
}

void addState(const TensorInfo& tensor, const std::vector<Tie>& ties, ModuleInfo& method) {
  StateInfo state{.tensor = tensor, .input = positionOf(tensor.name, method.inputs)};
  for (const auto& [output, input] : ties) {
    std::optional<size_t> at =
        input == tensor.name ? positionOf(output, method.outputs) : std::nullopt;
    if (at && state.output)
      throw Error(format("--state is given twice for the input {}", quote(input)),
                  "tie each input to one output");
    if (at)
      requireAlike(tensor, method.outputs[*(state.output = at)], "output");
  }
  if (state.input) {
    TensorInfo& input = method.inputs[*state.input];
    input.state = State{state.output ? method.outputs[*state.output].name : ""};
    input.initial = isStatic(input.shape) ? tensor.initial : std::nullopt;
  }
  method.states.push_back(state);
}

/// Works out what the symbols that only states have must be in a first run.
class FirstSizes {
public:
  FirstSizes(const ModuleInfo& method, const Shape& requirements) : requirements_(requirements) {
    for (const TensorInfo& input : method.inputs)
      for (const Size& size : input.state ? Shape() : input.shape)
        if (const Size::Atom* symbol = size.asSymbol())
          known_.emplace(symbol->name, size);
    // The surest evidence first: one symbol's value may settle another's.
    for (auto rule : {&FirstSizes::ofOutput, &FirstSizes::required, &FirstSizes::least})
      for (const StateInfo& state : method.states)
        for (size_t axis = 0; state.input && axis < state.tensor.shape.size(); ++axis) {
          const Size& in = method.inputs[*state.input].shape[axis];
          if (!in.asSymbol() || known_.contains(in.asSymbol()->name))
            continue;
          Size out = state.output ? method.outputs[*state.output].shape[axis] : in;
          bool grows = state.axis == static_cast<int64_t>(axis);
          if (std::optional<Size> value = (this->*rule)(in, out, grows))
            known_.emplace(in.asSymbol()->name, *value);
        }
  }

  Size of(const Size& size) const { return with(size, 0, 0); }

private:
  /// With every symbol that is known, and with `value` for `symbol`.
  Size with(const Size& size, const Size& symbol, const Size& value) const {
    return size.substitute([&](const Size::Atom& atom) {
      if (symbol.asSymbol() && atom.name == symbol.asSymbol()->name)
        return value;
      auto found = known_.find(atom.name);
      return found != known_.end() ? found->second
             : atom.lateNumber()   ? Size::lateSymbol(*atom.lateNumber(), atom.range)
                                   : Size::symbol(atom.name, atom.range);
    });
  }

  /// A number, or a size of an input that is no state.
  bool canBeFirst(const Size& size) const {
    return size.isConstant() ? size.constant() >= 0
                             : size.asSymbol() && known_.contains(size.asSymbol()->name);
  }

  /// Broadcasting would let it be 1 too, but then gives the output the size that was meant.
  std::optional<Size> ofOutput(const Size& in, const Size& out, bool grows) const {
    Size value = of(out);
    for (const auto& [name, other] : known_) {
      auto at = [&](int64_t own) { return with(with(out, other, 5), in, own); };
      if (other.asSymbol() && at(0) == 0 && at(1) == 5 && at(5) == 5)
        value = other;
    }
    return !grows && canBeFirst(value) ? std::optional(value) : std::nullopt;
  }

  /// Two requirements that bound it from both sides.
  std::optional<Size> required(const Size& in, const Size&, bool grows) const {
    for (const Size& requirement : grows ? Shape() : requirements_) {
      Size rest = with(requirement, in, 0), factor = with(requirement, in, 1) - rest;
      if (!factor.isConstant() || factor.constant() <= 0 || of(requirement) != factor * in + rest ||
          std::ranges::count(requirements_, -requirement) == 0)
        continue;
      if (std::optional<Size> value = exactDiv(-rest, factor); value && canBeFirst(*value))
        return value;
    }
    return std::nullopt;
  }

  /// A size that stays as it is, such as a batch, starts at 1. One that changes starts empty.
  std::optional<Size> least(const Size& in, const Size& out, bool grows) const {
    return std::clamp<int64_t>(in == out && !grows ? 1 : 0, in.range().low, in.range().high);
  }

  const Shape& requirements_;
  std::map<std::string, Size> known_;
};

} // namespace

void tieStates(std::span<ModuleInfo> methods, const std::vector<std::string>& ties) {
  Names outputs = namesOf(methods, &ModuleInfo::outputs),
        inputs = namesOf(methods, &ModuleInfo::inputs);
  std::vector<Tie> pairs;
  for (const std::string& tie : ties)
    std::ranges::copy(expand(tie, outputs, inputs), std::back_inserter(pairs));
  for (const std::string& input : inputs) {
    if (std::ranges::count(pairs, input, &Tie::second) == 0) {
      if (!input.starts_with(kVariableIn) || !describeState(input, methods).initial)
        continue;
      std::string output = std::string(kVariableOut) + input.substr(kVariableIn.size());
      if (std::ranges::count(outputs, output) == 0)
        continue;
      pairs.emplace_back(output, input);
    }
    TensorInfo tensor = describeState(input, methods);
    for (ModuleInfo& method : methods)
      addState(tensor, pairs, method);
  }
}

bool isTied(std::string_view input, const std::vector<std::string>& ties) {
  for (std::string_view tie : ties)
    for (size_t at = tie.find('='); at != tie.npos; at = tie.find('=', at + 1))
      if (translate(input, tie.substr(at + 1), tie.substr(at + 1)))
        return true;
  return false;
}

void inferFirstShapes(ModuleInfo& method, const Shape& requirements) {
  FirstSizes sizes(method, requirements);
  for (TensorInfo& input : method.inputs)
    for (const Size& size : input.state ? input.shape : Shape())
      input.state->firstShape.push_back(sizes.of(size));
}

bool isAllZeros(const Tensor& tensor) {
  return std::ranges::all_of(tensor.bytes(), [](std::byte byte) { return byte == std::byte{}; });
}

Tensor firstValue(const TensorInfo& input, const Bindings& bindings) {
  return input.initial ? *input.initial
                       : Tensor(input.type, evaluate(input.state->firstShape, bindings));
}

} // namespace wherry
