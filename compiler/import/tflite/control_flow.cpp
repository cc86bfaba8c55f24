// Branches, loops, and the variables that pass through them. A resource is a constant that holds
// its variable's number, so it never has to be carried.
#include "compiler/import/tflite/operators.h"

#include <llvm/ADT/ScopeExit.h>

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

Results importIf(Node& node) {
  Dims branches = node.walk.file.calleesOf(node.op);
  CarriedState state(node);
  Values entering = state.after({});
  auto run = [&](int64_t branch) {
    state.restore(entering);
    return state.after(node.walk.call(branch, node.inputsFrom(1)));
  };
  return state.commit(node.g.branch(
      node.input(0), [&] { return run(branches[0]); }, [&] { return run(branches[1]); }));
}

/// An index that is out of range picks the last branch.
Results importCase(Node& node) {
  Dims branches = node.walk.file.calleesOf(node.op);
  int64_t count = extent("number of branches", std::ssize(branches));
  Expr index = node.indices(0).reshape({});
  index = select(index < 0, count, index);
  CarriedState state(node);
  Values entering = state.after({});
  std::function<Values(int64_t, int64_t)> among = [&](int64_t first, int64_t end) {
    if (int64_t middle = (first + end) / 2; middle > first)
      return node.g.branch(
          index < middle, [&] { return among(first, middle); }, [&] { return among(middle, end); });
    state.restore(entering);
    return state.after(node.walk.call(branches[first], node.inputsFrom(1)));
  };
  return state.commit(among(0, count));
}

Results importCall(Node& node) {
  return node.walk.call(node.walk.file.calleesOf(node.op)[0], node.inputsFrom(0));
}

/// A blank list takes the shape of the items that a loop's body writes, so that the loop carries
/// one buffer of one size. The body is read once more for that, into a block that is dropped.
void shapeBlankLists(const Node& node, int64_t body, Values& carried) {
  Axes blank;
  for (size_t at = 0; at < carried.size(); ++at)
    if (node.declared(at).isList() && isBlankList(node.input(at)))
      blank.push_back(at);
  if (blank.empty())
    return;
  Walk& walk = node.walk;
  mlir::Block dropped;
  Builder g(carried[0].getContext(), &dropped);
  Walk trial(walk.file, walk.variables, walk.options, g);
  trial.state = walk.state;
  trial.imported = walk.imported;
  llvm::scope_exit count([&] { walk.imported = trial.imported; });
  Values next = trial.call(body, carried);
  for (int64_t at : blank) {
    Shape shape = shapeOf(next[at]);
    if (shape.empty())
      throw Error("its body gives a scalar for a list", kDamaged);
    // Sizes that depend on data are not known out here.
    for (Size& size : shape)
      size = size.isLate() ? 0 : size;
    shape[0] = sizeOf(carried[at], 0);
    carried[at] = node.g.broadcast(node.g.scalar(dtypeOf(next[at]), 0), shape);
  }
}

Results importWhile(Node& node) {
  Walk& walk = node.walk;
  Dims callees = walk.file.calleesOf(node.op);
  const fb::SubGraph& body = walk.file.subgraph(callees[1]);
  Dims taken = listOf(body.inputs()), given = listOf(body.outputs());
  Values all = node.inputsFrom(0);
  checkLength("its body's list of inputs", taken.size(), all.size());
  checkLength("its body's list of outputs", given.size(), all.size());
  shapeBlankLists(node, callees[1], all);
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
      {"CALL", importCall},
      // Its subgraph has been run already, to find the variables' first values.
      {"CALL_ONCE", [](Node&) { return Values(); }},
      {"IF", importIf},
      {"READ_VARIABLE", importRead},
      {"STABLEHLO_CASE", importCase},
      {"STABLEHLO_COMPOSITE", importCall},
      {"STABLEHLO_WHILE", importWhile},
      {"VAR_HANDLE",
       [](Node& node) { return node.g.scalar(DType::I32, node.walk.variables.ofHandle(node.op)); }},
      {"WHILE", importWhile},
  };
}

} // namespace wherry::tflite_import
