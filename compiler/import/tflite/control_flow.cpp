// Branches, loops, and the variables that pass through them. A resource is a constant that holds
// its variable's number, so it never has to be carried.
#include "compiler/import/tflite/operators.h"

namespace wherry::tflite_import {
namespace {

/// The variables that a node's subgraphs may change, which are carried after its own values.
class CarriedState {
public:
  explicit CarriedState(const Node& node) : state_(node.walk.state) {
    const Variables& variables = node.walk.variables;
    bool changes = llvm::any_of(node.walk.file.calleesOf(node.op),
                                [&](int64_t callee) { return variables.mayChangeAny(callee); });
    for (size_t at = 0; changes && at < state_.size(); ++at)
      if (state_[at] && variables.all[at].changes)
        carried_.push_back(at);
    before_ = state_;
  }
  CarriedState(const CarriedState&) = delete;
  CarriedState& operator=(const CarriedState&) = delete;
  /// If the node has failed, the values made inside it are gone.
  ~CarriedState() { state_ = before_; }

  /// `values`, and then the variables as they are now.
  Values after(Values values) const {
    for (size_t at : carried_)
      values.push_back(state_[at]);
    return values;
  }

  /// The other way about.
  Values restore(Values values) {
    state_ = before_;
    for (size_t at : llvm::reverse(carried_)) {
      state_[at] = values.back();
      values.pop_back();
    }
    return values;
  }

  /// As restore(), for the node's results.
  Values commit(const Values& values) {
    Values own = restore(values);
    before_ = state_;
    return own;
  }

private:
  Values& state_;
  Values before_;
  std::vector<size_t> carried_;
};

Values inputsFrom(const Node& node, size_t first) {
  Values values;
  for (size_t at = first; at < node.inputs.size(); ++at)
    values.push_back(node.input(at));
  return values;
}

Results importIf(Node& node) {
  Dims branches = node.walk.file.calleesOf(node.op);
  CarriedState state(node);
  Values entering = state.after({});
  auto run = [&](int64_t branch) {
    state.restore(entering);
    return state.after(node.walk.call(branch, inputsFrom(node, 1)));
  };
  return state.commit(node.g.branch(
      node.input(0), [&] { return run(branches[0]); }, [&] { return run(branches[1]); }));
}

Results importWhile(Node& node) {
  Walk& walk = node.walk;
  Dims callees = walk.file.calleesOf(node.op);
  const fb::SubGraph& body = walk.file.subgraph(callees[1]);
  Dims taken = listOf(body.inputs()), given = listOf(body.outputs());
  Values all = inputsFrom(node, 0);
  checkLength("its body's list of inputs", taken.size(), all.size());
  checkLength("its body's list of outputs", given.size(), all.size());
  // Converters pass weights round the loop untouched, and those should stay constants.
  Axes changing;
  for (size_t at = 0; at < all.size(); ++at)
    if (taken[at] != given[at] && !node.declared(at).isResource())
      changing.push_back(at);
  auto merged = [&](const Values& carried) {
    Values values = all;
    for (auto [at, value] : llvm::zip(changing, llvm::drop_begin(carried)))
      values[at] = value;
    return values;
  };
  CarriedState state(node);
  auto tested = [&](const Values& values) {
    Values condition = walk.call(callees[0], values);
    checkLength("its condition's list of outputs", condition.size(), 1);
    return state.after(join({node.g.reshape(condition[0], {})}, pick(values, changing)));
  };
  Values last =
      node.g.loopWhile(kMaxSymbolValue, tested(all), [&](const Size&, const Values& carried) {
        return Round{tested(walk.call(callees[1], merged(state.restore(carried))))};
      });
  return merged(state.commit(last));
}

size_t variableOf(const Node& node) {
  std::optional<double> number = scalarOf(node.input(0));
  if (!node.declared(0).isResource() || !number ||
      !(*number >= 0 && *number < node.walk.state.size()))
    throw Error("which variable it means depends on data", "give each variable its own operators");
  return static_cast<size_t>(*number);
}

Value importRead(Node& node) {
  size_t variable = variableOf(node);
  if (!node.walk.state[variable])
    throw Error(format("nothing gives the variable {} a value",
                       quote(node.walk.variables.all[variable].name)),
                "initialise it, and convert the model again");
  return node.walk.state[variable];
}

Results importAssign(Node& node) {
  const Variable& variable = node.walk.variables.all[variableOf(node)];
  Value& held = node.walk.state[variableOf(node)];
  Expr next = node.input(1);
  if (!held && variable.changes && variable.used && !variable.declared)
    throw Error(
        format("the file does not say what shape the variable {} has", quote(variable.name)),
        "initialise it, and convert the model again");
  if (held && variable.initial) {
    if (dtypeOf(held) != next.type())
      throw Error(format("it changes the type of the variable {}", quote(variable.name)));
    next = node.shaped(1, shapeOf(held));
  }
  held = next;
  return Values();
}

} // namespace

Operators controlFlowOperators() {
  return {
      {"ASSIGN_VARIABLE", importAssign},
      // Its subgraph has been run already, to find the variables' first values.
      {"CALL_ONCE", [](Node&) { return Values(); }},
      {"IF", importIf},
      {"READ_VARIABLE", importRead},
      {"STABLEHLO_COMPOSITE",
       [](Node& node) {
         return node.walk.call(node.walk.file.calleesOf(node.op)[0], inputsFrom(node, 0));
       }},
      {"VAR_HANDLE",
       [](Node& node) { return node.g.scalar(DType::I32, node.walk.variables.ofHandle(node.op)); }},
      {"WHILE", importWhile},
  };
}

} // namespace wherry::tflite_import
