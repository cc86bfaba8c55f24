// TFLite Micro's Signal operators that carry samples from one run to the next. Each keeps the end
// of what it has seen, where the original has a ring buffer.
#include "compiler/import/tflite/integer.h"
#include "compiler/import/tflite/operators.h"
#include "compiler/import/tflite/settings.h"

namespace wherry::tflite_import {
namespace {

struct Framing {
  explicit Framing(const fb::Operator& op) : Framing(Settings(op)) {}
  explicit Framing(const Settings& settings)
      : size(settings.count("frame_size")), step(settings.integer("frame_step", 1, size)),
        prefilled(settings.number("prefill") != 0),
        history((prefilled ? size : roundUp(size, step)) - step) {}

  int64_t size, step;
  bool prefilled;
  int64_t history;
};

struct Stacking {
  explicit Stacking(const fb::Operator& op) : Stacking(Settings(op)) {}
  explicit Stacking(const Settings& settings)
      : channels(settings.count("num_channels")),
        before(settings.integer("stacker_left_context", 0, kMaxExtent)),
        frames(before + 1 + settings.integer("stacker_right_context", 0, kMaxExtent)),
        step(settings.integer("stacker_step", 1, frames)) {}

  int64_t channels, before, frames, step;
};

/// Input 0 after what the operator has kept, the end of which it keeps in turn.
Expr withHistory(const Node& node) {
  Expr old = node.kept(0), x = node.ranked(0, old.rank());
  node.shaped(0, join(old.shape(0, -1), {x.size(-1)}));
  Expr all = concat({old, node.typed(0, old.type())}, -1);
  node.keep(0, all.slice(-1, x.size(-1), old.size(-1)));
  return all;
}

Value importDelay(Node& node) {
  Expr all = withHistory(node);
  return all.slice(-1, 0, node.input(0).size(-1));
}

/// The second result says whether every frame was full.
Results importFramer(Node& node) {
  Builder& g = node.g;
  Framing framing(node.op);
  Expr all = withHistory(node);
  Size frames = divide(g, node.input(0).size(-1), framing.step, "samples");
  Expr y = all.take(iota(g, frames, DType::I32).along(0, 2) * framing.step +
                        iota(g, framing.size, DType::I32),
                    -1);
  if (framing.prefilled)
    return Values{y, g.scalar(DType::Bool, 1)};
  Expr seen = node.kept(1);
  int64_t needed = framing.history / framing.step;
  node.keep(1, min(seen + frames, needed));
  return Values{y, seen >= needed};
}

/// The first frame stands in for those before it. The second result says whether a stack is due.
Results importStacker(Node& node) {
  Stacking stacking(node.op);
  node.typed(0, DType::I16);
  // The count is 0 before the first frame, and then one more than the frames that wait.
  Expr x = node.shaped(0, {stacking.channels}), count = node.kept(1), starts = equal(count, 0);
  Expr all = concat({select(starts, x, node.kept(0)), x.unsqueeze(0)}, 0);
  Expr waiting = select(starts, stacking.before + 1, count), due = waiting >= stacking.frames;
  node.keep(0, all.slice(0, 1, stacking.frames - 1));
  node.keep(1, select(due, waiting - stacking.step, waiting) + 1);
  return Values{all.flat(), due};
}

Value importOverlapAdd(Node& node) {
  Builder& g = node.g;
  Expr old = node.kept(0), x = node.ranked(0, old.rank() + 1);
  int64_t step = Settings(node.op).count("frame_step");
  node.shaped(0, join(old.shape(0, -1), {x.size(-2), old.size(-1) + step}));
  auto add = [&](const Size& frame, const Values& carried) {
    Expr a = x.at(-2, frame), b = Expr(g, carried[0]).pad(-1, 0, step);
    Expr sum = isFloat(x.type())
                   ? a + b
                   : saturate(a.to(DType::I32) + b.to(DType::I32), DType::I16).to(DType::I16);
    return Round{{sum.slice(-1, step, old.size(-1))}, {sum.slice(-1, 0, step)}};
  };
  Values results = g.loop(x.size(-2), {old}, add);
  node.keep(0, {g, results[0]});
  return Expr(g, results[1]).moveAxis(0, -2).reshape(join(old.shape(0, -1), {x.size(-2) * step}));
}

} // namespace

std::vector<Declared> privateStateOf(const File& file, const fb::SubGraph& subgraph,
                                     const fb::Operator& op) try {
  using Type = fb::TensorType;
  std::string name = file.nameOf(op);
  Dims inputs = listOf(op.inputs()), outputs = listOf(op.outputs());
  if (!name.starts_with("Signal") || inputs.empty() || outputs.empty())
    return {};
  Declared x = file.declared(subgraph, inputs[0]);
  std::string owner = file.declared(subgraph, outputs[0]).name;
  Declared count{owner + "/count", Type::INT32};
  // The input's shape, with `length` in place of its last `axes` axes.
  auto history = [&](int64_t axes, int64_t length) {
    Dims dims(x.dims.begin(), x.dims.begin() + normalizeAxis(-axes, x.dims.size()));
    return Declared{owner + "/history", x.stored == Type::FLOAT32 ? x.stored : Type::INT16,
                    join(dims, {length})};
  };
  if (name == "SignalDelay")
    return {history(1, Settings(op).integer("delay_length", 0, kMaxExtent))};
  if (name == "SignalFilterBankSpectralSubtraction")
    return {{owner + "/noise", Type::UINT32, {Settings(op).count("num_channels")}}};
  if (name == "SignalFramer") {
    Framing framing(op);
    Declared samples = history(1, framing.history);
    return framing.prefilled ? std::vector{samples} : std::vector{samples, count};
  }
  if (name == "SignalOverlapAdd") {
    int64_t size = x.dims[normalizeAxis(-1, x.dims.size())];
    return {history(2, size - Settings(op).integer("frame_step", 1, size))};
  }
  if (name == "SignalStacker") {
    Stacking stacking(op);
    return {{owner + "/history", Type::INT16, {stacking.frames - 1, stacking.channels}}, count};
  }
  return {};
} catch (const Error& error) {
  throw Error(format("{}: {}", file.nameOf(op), error.what()), kDamaged);
}

Operators streamOperators() {
  return custom({
      {"SignalDelay", importDelay},
      {"SignalFramer", importFramer},
      {"SignalOverlapAdd", importOverlapAdd},
      {"SignalStacker", importStacker},
  });
}

} // namespace wherry::tflite_import
