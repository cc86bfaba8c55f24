// If, Loop and Scan.
#include "compiler/graph/summary.h"
#include "compiler/import/common/problems.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/sequence.h"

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
    return node.inlined(nameOfBranch(which));
  };
  auto branch = [&](bool which) {
    try {
      return node.inlined(nameOfBranch(which));
    } catch (const Problems& problems) {
      if (problems.empty() || !problems.areMisfits())
        throw;
      throw DeadBranch(which, problems.summary());
    }
  };
  try {
    return branchOfSequences(node, condition, branch);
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

/// Writes out the rounds of a loop for as long as they are known to run, so that its sequences stay
/// lists. `state` is the condition and the carried values. Gives the number of rounds.
int64_t unroll(Node& node, const Size& trips, Values& state) {
  node.ignore("body");
  if (!trips.isConstant() || (trips.constant() > kMaxItems && trips.constant() < kMaxSymbolValue))
    return 0;
  int64_t round = 0;
  for (; round < std::min(trips.constant(), kMaxItems) && scalarOf(state[0]) == 1.0; ++round) {
    Values next = node.inlined("body", join({node.g.size(round)}, state));
    checkLength("its body's list of outputs", next.size(), state.size());
    state = next;
    state[0] = node.g.reshape(state[0], {});
  }
  return round;
}

Results importLoop(Node& node) {
  Builder& g = node.g;
  Size trips = node.optionalInput(0)
                   ? g.measure(g.reshape(node.input(0), {}), {0, kMaxSymbolValue})[0]
                   : kMaxSymbolValue;
  Value always = g.scalar(DType::Bool, 1);
  Values state{node.optionalInput(1) ? g.reshape(node.input(1), {}) : always};
  bool carriesSequence = false;
  for (size_t at = 2; at < node.inputCount(); ++at) {
    state.push_back(node.anyInput(at) ? node.anyInput(at) : node.input(at));
    carriesSequence |= node.isSequence(at);
  }
  int64_t done = 0;
  if (carriesSequence && node.outputCount() < state.size()) {
    done = unroll(node, trips, state);
    if (scalarOf(state[0]) == 0.0 || Size(done).isAtLeast(trips))
      return Values(state.begin() + 1, state.end());
  }
  Value first = state[0];
  Values initial(state.begin() + 1, state.end());
  trips = trips - done;

  // The body runs only while the condition holds, so that is what it is told.
  bool mayStop = scalarOf(first) != 1.0;
  auto body = [&](const Size& round, const Values& carried) {
    Values results = node.inlined("body", join({g.size(round + done), always}, carried));
    if (results.size() <= carried.size())
      throw Error("its body gives fewer values than it carries");
    results[0] = g.reshape(results[0], {});
    mayStop |= scalarOf(results[0]) != 1.0;
    auto slices = results.begin() + 1 + carried.size();
    return Round{{results.begin(), slices}, {slices, results.end()}};
  };
  auto counted = [&](const Values& start, Builder::LoopBody round) {
    return g.loop(trips, start, round);
  };
  auto conditional = [&](const Values& start, Builder::LoopBody round) {
    return g.loopWhile(trips, start, round);
  };
  if (!mayStop && node.optionalInput(0)) {
    // A loop that is only counted has stacks of a known length.
    struct MayStop : std::exception {};
    try {
      return loopOfSequences(node, initial, counted, [&](const Size& round, const Values& carried) {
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
  Values results = loopOfSequences(node, join({first}, initial), conditional,
                                   [&](const Size& round, const Values& carried) {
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
