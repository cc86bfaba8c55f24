#include "base/module/state.h"

#include "base/error.h"

#include <algorithm>

namespace wherry {
namespace {

using Tensors = std::vector<TensorInfo>;

/// The TFLite importer names the two ends of a variable so.
constexpr std::string_view kVariableIn = "state_in/", kVariableOut = "state_out/";

size_t positionOf(std::string_view name, const Tensors& tensors) {
  return std::ranges::find(tensors, name, &TensorInfo::name) - tensors.begin();
}

std::string namesOf(const Tensors& tensors) {
  std::string names;
  for (const TensorInfo& tensor : tensors)
    names += (names.empty() ? "" : ", ") + quote(tensor.name);
  return names;
}

StateEnds endsOf(std::string_view tie, const ModuleInfo& info) {
  for (size_t at = tie.find('='); at != tie.npos; at = tie.find('=', at + 1)) {
    StateEnds ends{positionOf(tie.substr(at + 1), info.inputs),
                   positionOf(tie.substr(0, at), info.outputs)};
    if (ends.input < info.inputs.size() && ends.output < info.outputs.size())
      return ends;
  }
  throw Error(format("--state {} does not name an output and then an input", quote(tie)),
              format("write it as OUT=IN; the outputs are {}, and the inputs are {}",
                     namesOf(info.outputs), namesOf(info.inputs)));
}

void requireAlike(const TensorInfo& input, const TensorInfo& output) {
  bool alike = input.type == output.type && input.shape.size() == output.shape.size();
  for (size_t axis = 0; alike && axis < input.shape.size(); ++axis) {
    Range in = input.shape[axis].range(), out = output.shape[axis].range();
    alike = in.low <= out.high && out.low <= in.high;
  }
  if (!alike)
    throw Error(format("the two ends of a state differ: the output {} is {} {}, and the input {} "
                       "is {} {}",
                       quote(output.name), nameOf(output.type), toString(output.shape),
                       quote(input.name), nameOf(input.type), toString(input.shape)),
                "tie each output to the input that it replaces; a size that grows must be left "
                "free in the input, and not be fixed by --shape or --dim");
}

bool isSizeOfPlainInput(const Size& size, const Tensors& inputs) {
  return size.asSymbol() && std::ranges::any_of(inputs, [&](const TensorInfo& input) {
           return !input.state && std::ranges::count(input.shape, size) > 0;
         });
}

/// A size that stays as it is, such as a batch, starts at 1. One that changes starts empty.
Size firstSize(const Size& in, const Size& out, const Tensors& inputs) {
  for (const Size& size : {in, out})
    if (size.isConstant() || isSizeOfPlainInput(size, inputs))
      return size;
  return std::clamp<int64_t>(in == out ? 1 : 0, in.range().low, in.range().high);
}

} // namespace

void tieStates(ModuleInfo& info, const std::vector<std::string>& ties) {
  for (const std::string& tie : ties) {
    auto [input, output] = endsOf(tie, info);
    if (info.inputs[input].state)
      throw Error(format("--state is given twice for the input {}", quote(info.inputs[input].name)),
                  "tie each input to one output");
    info.inputs[input].state = State{info.outputs[output].name};
  }
  for (TensorInfo& input : info.inputs) {
    if (!input.initial || input.state || !input.name.starts_with(kVariableIn))
      continue;
    std::string output = std::string(kVariableOut) + input.name.substr(kVariableIn.size());
    if (positionOf(output, info.outputs) < info.outputs.size())
      input.state = State{output};
  }
  for (auto [at, output] : statesOf(info)) {
    TensorInfo& input = info.inputs[at];
    requireAlike(input, info.outputs[output]);
    Shape first;
    for (size_t axis = 0; axis < input.shape.size(); ++axis)
      first.push_back(firstSize(input.shape[axis], info.outputs[output].shape[axis], info.inputs));
    input.state = State{info.outputs[output].name, first};
  }
}

Tensor firstValue(const TensorInfo& input, const Bindings& bindings) {
  return input.initial ? *input.initial
                       : Tensor(input.type, evaluate(input.state->firstShape, bindings));
}

std::vector<StateEnds> statesOf(const ModuleInfo& info) {
  std::vector<StateEnds> states;
  for (size_t at = 0; at < info.inputs.size(); ++at)
    if (const std::optional<State>& state = info.inputs[at].state)
      states.push_back({at, positionOf(state->output, info.outputs)});
  return states;
}

} // namespace wherry
