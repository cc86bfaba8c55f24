// How a method gives a state its next value in the memory that holds the last, so that a run which
// fails has changed nothing. There are three ways.
//
// A state that grows, such as a key-value cache, is kept with its growing axis outermost. Its
// strides then depend on neither its length nor its capacity, and new rows follow the old in
// memory, where they count for nothing until the caller takes the new length.
//
// A scatter overwrites the state itself. A gather before it saves what it will replace, and a
// second scatter, which runs only after a failure, puts that back.
//
// Any other next value is made in the arena, and copied once nothing can fail. Only a library asks
// for that: the runtime has a second block, and swaps the two.
#pragma once

#include "base/module/module_info.h"
#include "compiler/graph/axes.h"
#include "compiler/graph/ops.h"

namespace wherry::graph {

/// The axis along which a graph adds rows to a state that it both reads and writes, if it does.
std::optional<int64_t> growingAxisOf(Graph graph, const StateInfo& state);

/// Tells the graph of its ends of `state`, and whether its caller can give them one address.
void declareState(Graph graph, const StateInfo& state, bool mayShare);
/// Lets the caller give the ends of every state one address. An output that gives two states is
/// repeated, so `states` may change.
void shareAllStates(Graph graph, std::vector<StateInfo>& states);
/// Whether it writes any.
bool hasStates(Graph graph);

/// The order of axes in memory.
Axes orderOfInput(Graph graph, unsigned number);
Axes orderOfOutput(Graph graph, unsigned number);

/// The stage that finds the appends and the scatters. The graph has its layers, in their final
/// order.
void updateInPlace(Graph graph);

/// The input whose buffer an output must share.
std::optional<unsigned> inputUpdatedBy(Graph graph, unsigned output);
/// Whether an output is made in the arena, and copied last.
bool isCopiedLast(Graph graph, unsigned output);

/// The output in whose buffer an operation's result lies over its first operand. It is a
/// concatenation that appends, or a layer that scatters.
std::optional<unsigned> stateWrittenBy(Operation* op);
/// Whether a concatenation appends rows that a scatter then writes among.
bool isOverwritten(ConcatOp append);
/// The layer whose scatter this one takes back, or null. No run that succeeds runs this one.
LayerOp undoneBy(Operation* op);

} // namespace wherry::graph
