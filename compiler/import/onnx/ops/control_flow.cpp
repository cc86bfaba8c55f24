// If, Loop and Scan.
#include "compiler/graph/summary.h"
#include "compiler/import/common/problems.h"
#include "compiler/import/onnx/operators.h"

namespace wherry::onnx_import {
namespace {

/// One branch would fail whenever it was taken.
struct DeadBranch : std::exception {
  DeadBranch(bool which, std::string why) : which(which), why(std::move(why)) {}
  bool which;
  std::string why;
};

Results importIf(Node& node) {
  Builder& g = node.g;
  Value condition = node.input(0);
  auto nameOfBranch = [](bool which) { return which ? "then_branch" : "else_branch"; };
  node.ignore("then_branch");
  node.ignore("else_branch");
  if (std::optional<double> known = scalarOf(condition))
    return node.inlined(nameOfBranch(*known != 0));
  auto onlyBranch = [&](bool which, const std::string& problem) {
    g.require(which ? condition : g.map(Fn::Not, condition), problem);
    return node.subgraph(nameOfBranch(which));
  };
  auto branch = [&](bool which) {
    try {
      return node.subgraph(nameOfBranch(which));
    } catch (const Problems& problems) {
      if (problems.empty() || !problems.areMisfits())
        throw;
      throw DeadBranch(which, problems.summary());
    }
  };
  try {
    return g.branch(condition, [&] { return branch(true); }, [&] { return branch(false); });
  } catch (const DeadBranch& dead) {
    return onlyBranch(!dead.which, "the branch that these inputs take cannot run: " + dead.why);
  } catch (const UnlikeResults& unlike) {
    if (!inputsBehind(condition).empty())
      failUnknown(format("{}, so its condition", unlike.what()), condition);
    // PyTorch writes a squeeze of a free dimension as such a test, and means the squeeze.
    return onlyBranch(true, "these sizes take a branch whose results have another rank; compile "
                            "the model for them with --shape");
  }
}

/// Sequences exist only while compiling, so a loop that carries one is written out round by round.
Values unroll(Node& node) {
  Builder& g = node.g;
  node.ignore("body");
  Dims trips = node.optionalInput(0) ? node.knownIntegers(0) : Dims{INT64_MAX};
  checkLength("its trip count", trips.size(), 1);
  Values state{node.optionalInput(1) ? node.input(1) : g.scalar(DType::Bool, 1)};
  for (size_t at = 2; at < node.inputCount(); ++at)
    state.push_back(node.anyInput(at));
  for (int64_t round = 0; round < trips[0] && scalarOf(state[0]) != 0.0; ++round) {
    if (!scalarOf(state[0]))
      failUnknown("it carries a sequence, so its condition", state[0]);
    if (round == kMaxItems)
      throw Error(format("it carries a sequence for more than {} rounds", kMaxItems));
    Values next = node.inlined("body", join({g.size(round)}, state));
    checkLength("the list of outputs of a body that carries a sequence", next.size(), state.size());
    state = next;
  }
  return {state.begin() + 1, state.end()};
}

Results importLoop(Node& node) {
  Builder& g = node.g;
  for (size_t at = 2; at < node.inputCount(); ++at)
    if (node.isSequence(at))
      return unroll(node);
  Size trips = node.optionalInput(0)
                   ? g.measure(g.reshape(node.input(0), {}), {0, kMaxSymbolValue})[0]
                   : kMaxSymbolValue;
  Value always = g.scalar(DType::Bool, 1);
  Value first = node.optionalInput(1) ? g.reshape(node.input(1), {}) : always;
  Values initial;
  for (size_t at = 2; at < node.inputCount(); ++at)
    initial.push_back(node.input(at));

  // The body runs only while the condition holds, so that is what it is told.
  bool mayStop = scalarOf(first) != 1.0;
  auto body = [&](const Size& round, const Values& carried) {
    Values results = node.subgraph("body", join({g.size(round), always}, carried));
    if (results.size() <= carried.size())
      throw Error("its body gives fewer values than it carries");
    results[0] = g.reshape(results[0], {});
    mayStop |= scalarOf(results[0]) != 1.0;
    auto slices = results.begin() + 1 + carried.size();
    return Round{{results.begin(), slices}, {slices, results.end()}};
  };
  if (!mayStop && node.optionalInput(0)) {
    // A loop that is only counted has stacks of a known length.
    struct MayStop : std::exception {};
    try {
      return g.loop(trips, initial, [&](const Size& round, const Values& carried) {
        Round made = body(round, carried);
        if (mayStop)
          throw MayStop();
        made.next.erase(made.next.begin());
        return made;
      });
    } catch (const MayStop&) {
      first = always;
    }
  }
  Values results =
      g.loopWhile(trips, join({first}, initial), [&](const Size& round, const Values& carried) {
        return body(round, {carried.begin() + 1, carried.end()});
      });
  return Values(results.begin() + 1, results.end());
}

/// Runs the body along the first axis of each of `sequences`.
Values scan(Node& node, const Values& states, const Values& sequences) {
  Builder& g = node.g;
  Size length = sizeOf(sequences[0], 0);
  for (Value sequence : sequences)
    length = g.requireEqual(length, sizeOf(sequence, 0), "its sequences differ in length");
  return g.loop(length, states, [&](const Size& round, Values arguments) {
    for (Value sequence : sequences)
      arguments.push_back(g.item(sequence, round));
    Values results = node.subgraph("body", arguments);
    if (results.size() < states.size())
      throw Error("its body gives fewer values than it carries");
    auto slices = results.begin() + states.size();
    return Round{{results.begin(), slices}, {slices, results.end()}};
  });
}

/// In opset 8, every operand has a batch axis in front.
Values scanBatches(Node& node, size_t stateCount, const Dims& directions) {
  Builder& g = node.g;
  if (node.optionalInput(0))
    throw Error("sequence_lens is not supported", "export the model with opset 9 or later");
  Size batch = sizeOf(node.input(1, 1), 0);
  for (size_t at = 1; at < node.inputCount(); ++at)
    g.requireEqual(batch, sizeOf(node.input(at, at > stateCount ? 2 : 1), 0),
                   "its operands differ in batch size");
  return g.loop(batch, {}, [&](const Size& item, const Values&) {
    Values states, sequences;
    for (size_t at = 1; at < node.inputCount(); ++at) {
      Value x = g.item(node.input(at), item);
      if (at <= stateCount)
        states.push_back(x);
      else
        sequences.push_back(directions[sequences.size()] ? Expr(g, x).reversed(0) : x);
    }
    return Round{{}, scan(node, states, sequences)};
  });
}

Results importScan(Node& node) {
  Builder& g = node.g;
  int64_t count = node.integer("num_scan_inputs");
  int64_t operands = int64_t(node.inputCount()) - (node.opset() < 9);
  if (count < 1 || count > operands)
    throw Error(format("it cannot have {} scan inputs", count));
  int64_t stateCount = operands - count;
  auto perTensor = [&](const char* name, size_t length) {
    Dims values = node.integers(name, Dims(length, 0));
    checkLength(name, values.size(), length);
    return values;
  };
  if (node.opset() < 9)
    return scanBatches(node, stateCount, perTensor("directions", count));

  Values inputs = node.inputs(), sequences;
  Dims axes = perTensor("scan_input_axes", count);
  Dims directions = perTensor("scan_input_directions", count);
  for (auto [x, given, backwards] :
       llvm::zip(llvm::drop_begin(inputs, stateCount), axes, directions)) {
    int64_t axis = normalizeAxis(given, rankOf(x));
    Value sequence = g.transpose(x, join({axis}, otherAxes({axis}, rankOf(x))));
    sequences.push_back(backwards ? Expr(g, sequence).reversed(0) : sequence);
  }
  inputs.resize(stateCount);
  Values results = scan(node, inputs, sequences);
  axes = perTensor("scan_output_axes", results.size() - stateCount);
  directions = perTensor("scan_output_directions", axes.size());
  for (auto [y, given, backwards] :
       llvm::zip(llvm::drop_begin(results, stateCount), axes, directions)) {
    int64_t axis = normalizeAxis(given, rankOf(y));
    y = g.transpose(backwards ? Expr(g, y).reversed(0) : y,
                    inverse(join({axis}, otherAxes({axis}, rankOf(y)))));
  }
  return results;
}

} // namespace

Operators controlFlowOperators() {
  return {
      {"If", importIf},
      {"Loop", importLoop},
      {"Scan", importScan},
  };
}

} // namespace wherry::onnx_import
