// A body shows what its sequences hold only once it has been imported. So control flow supposes the
// simplest, and imports the body again whenever that turns out to be wrong.
#include "compiler/import/onnx/sequence.h"

namespace wherry::onnx_import {
namespace {

/// A loop's body does more with this sequence than to append tensors of one shape.
struct NotOnlyAppended : std::exception {
  explicit NotOnlyAppended(Value unread) : unread(unread) {}
  Value unread;
};

Expr sizesTensor(Builder& g, const Shape& sizes) {
  return {g, g.sizes(sizes, {std::ssize(sizes)})};
}

Shape commonForm(Shape form, const Shape& other) {
  if (form.size() != other.size())
    throw Error("its sequence is not known while compiling, so its tensors must have one rank");
  for (auto [size, given] : llvm::zip(form, other))
    size = size == given ? size : Packed::kVaries;
  return form;
}

bool isUniform(const Shape& form) { return !llvm::is_contained(form, Size(Packed::kVaries)); }

Axes majorFirst(int64_t major, size_t rank) {
  return rank == 0 ? Axes() : join({major}, otherAxes({major}, rank));
}

/// Where each item starts among the elements, and where the last ends.
Expr boundsOf(const Packed& items) {
  return items.shapes.reduce(Fn::Mul, {1}).flat().accumulate(Fn::Add, 0).pad(0, 1, 0);
}

/// `items.form`, with each size that varies but for that of `except` required to be the same.
Shape sharedForm(const Packed& items, int64_t except) {
  Builder& g = items.data.g();
  g.requireAtLeast(items.count(), 1, "its sequence is empty");
  Shape form = items.form;
  for (auto [axis, size] : llvm::enumerate(form)) {
    if (size != Packed::kVaries || int64_t(axis) == except)
      continue;
    Expr sizes = items.shapes.at(1, int64_t(axis)), largest = sizes.total(Fn::Max);
    g.require(equal(sizes, largest), "the tensors that it joins differ in shape");
    size = measureCount(largest);
  }
  return form;
}

/// Only one item at a time can be transposed, unless all have one shape.
Packed inRowMajor(const Packed& items) {
  if (items.major == 0)
    return items;
  Builder& g = items.data.g();
  Packed result = items;
  result.major = 0;
  result.data = result.data.like(
      g.loop(items.count(), {items.data.filled({0}, 0)}, [&](const Size& round, const Values& so) {
        return Round{{concat({{g, so[0]}, items.at({g, g.size(round)}).flat()}, 0)}};
      })[0]);
  return result;
}

} // namespace

Packed Packed::ofStack(const Expr& x) {
  return {x.flat(), sizesTensor(x.g(), x.shape(1)).broadcast({x.size(0), x.rank() - 1}),
          x.shape(1)};
}

Packed Packed::ofParts(const Expr& x, int64_t axis, const Expr& lengths) {
  Shape form = x.shape();
  form[axis] = kVaries;
  Expr shapes = select(equal(iota(x.g(), x.rank()), Size(axis)), lengths.unsqueeze(1),
                       sizesTensor(x.g(), x.shape()));
  return {x.moveAxis(axis, 0).flat(), shapes, form, axis};
}

Expr Packed::at(const Expr& position) const {
  Builder& g = data.g();
  Axes order = majorFirst(major, form.size());
  if (isUniform(form))
    return data.reshape(join({count()}, pick(form, order)))
        .take(position, 0)
        .transpose(inverse(order));
  Shape shape = form;
  Expr own = shapes.take(position, 0);
  for (auto [axis, size] : llvm::enumerate(shape))
    size = size == kVaries ? measureCount(own.at(0, int64_t(axis))) : size;
  Size start = measureCount(boundsOf(*this).slice(0, 0, count()).take(position, 0));
  g.requireAtLeast(data.count(), start + product(shape), "its sequence has no such item");
  return data.slice(0, start, product(shape)).reshape(pick(shape, order)).transpose(inverse(order));
}

Packed Packed::between(const Size& first, const Size& end) const {
  auto bound = [&](const Size& item) {
    return isUniform(form) ? item * product(form) : measureCount(boundsOf(*this).at(0, item));
  };
  Size start = bound(first);
  return {data.slice(0, start, max(bound(end) - start, 0)), shapes.slice(0, first, end - first),
          form, major};
}

Packed Packed::followedBy(const Packed& other) const {
  Shape both = commonForm(form, other.form);
  if (major != other.major)
    return inRowMajor(*this).followedBy(inRowMajor(other));
  return {concat({data, other.data}, 0), concat({shapes, other.shapes}, 0), both, major};
}

Expr Packed::concatenated(int64_t axis) const {
  Builder& g = data.g();
  axis = normalizeAxis(axis, form.size());
  Axes order = majorFirst(major, form.size());
  Shape shape = pick(sharedForm(*this, axis), order);
  int64_t place = inverse(order)[axis];
  Size outer = product(std::span<const Size>(shape).first(place));
  Size inner = product(std::span<const Size>(shape).subspan(place + 1));
  Expr lengths = shapes.at(1, axis);
  Size each = form[axis], total = each == kVaries ? measureCount(lengths.total()) : each * count();
  shape[place] = total;
  Expr joined = data;
  if (outer != 1 && each != kVaries) {
    joined = data.reshape({count(), outer, each * inner}).moveAxis(0, 1);
  } else if (outer != 1) {
    // Each position of the axis finds its item, which has `outer` runs of its length.
    Expr ends = lengths.accumulate(Fn::Add, 0);
    Expr items = ends.filled({total + 1}, 0).scatter(ends, ends.filled({count()}, 1), 0, Fn::Add);
    items = items.accumulate(Fn::Add, 0).slice(0, 0, total);
    Expr length = lengths.take(items, 0), start = ends.take(items, 0) - length;
    Expr rows = start * (outer - 1) + iota(g, total) + iota(g, outer).unsqueeze(1) * length;
    joined = data.reshape({outer * total, inner}).take(rows, 0);
  }
  return joined.reshape(shape).transpose(inverse(order));
}

Expr Packed::stacked(int64_t axis) const {
  Axes order = majorFirst(major, form.size()), back{0};
  for (int64_t each : inverse(order))
    back.push_back(each + 1);
  Expr all = data.reshape(join({count()}, pick(sharedForm(*this, kVaries), order)));
  return all.transpose(back).moveAxis(0, normalizeAxis(axis, all.rank()));
}

// Among a node's aggregates, one that is no plain list starts with a null. Then comes `unread`, or
// another null and the four parts of the head; and then the tail.

Sequence Sequence::of(const Node& node, size_t at) {
  Exprs parts = node.sequence(at);
  if (parts.empty() || parts[0])
    return {.tail = parts};
  if (parts[1])
    return {.tail = {parts.begin() + 2, parts.end()}, .unread = parts[1]};
  Shape form;
  for (Expr size : ArrayRef(parts).slice(5, parts[3].size(1).constant()))
    form.push_back(sizesOf(size).value()[0]);
  auto tail = parts.begin() + 5 + std::ssize(form);
  return {Packed{parts[2], parts[3], form, constantOf(parts[4])->getInteger(0)},
          {tail, parts.end()}};
}

std::optional<Sequence> Sequence::behind(const Node& node, Value value) {
  Node view = node;
  view.reinterpret({value}, view.opset());
  if (view.isAbsent(0))
    throw Error("whether an optional is empty must be known while compiling");
  return view.isSequence(0) ? std::optional(of(view, 0)) : std::nullopt;
}

Value Sequence::handle(Node& node) const {
  Exprs parts;
  if (!isListed())
    parts = {Expr(), Expr(node.g, unread)};
  if (head) {
    parts.insert(parts.end(), {head->data, head->shapes});
    for (const Size& size : join({head->major}, head->form))
      parts.emplace_back(node.g, node.g.size(size));
  }
  return node.makeSequence(join(parts, tail));
}

Size Sequence::count() const {
  if (unread)
    throw NotOnlyAppended(unread);
  return (head ? head->count() : 0) + std::ssize(tail);
}

Packed Sequence::packed() const {
  if (count() == 0 && !head)
    throw Misfit("its sequence is empty");
  if (tail.empty())
    return head.value();
  Packed items{.form = tail[0].shape(), .major = head ? head->major : 0};
  Exprs data;
  Shape shapes;
  for (const Expr& item : tail) {
    items.form = commonForm(head ? commonForm(head->form, items.form) : items.form, item.shape());
    data.push_back(item.moveAxis(items.major, 0).flat());
    llvm::append_range(shapes, item.shape());
  }
  Builder& g = tail[0].g();
  items.data = concat(data, 0);
  items.shapes = {g, g.sizes(shapes, {std::ssize(tail), tail[0].rank()})};
  return head ? head->followedBy(items) : items;
}

namespace {

/// Turns the values that cross the edge of a body into tensors, and back.
class Carrier {
public:
  /// What was supposed of the values did not hold.
  struct Widened : std::exception {
    explicit Widened(const Carrier* carrier) : carrier(carrier) {}
    const Carrier* carrier;
  };

  explicit Carrier(Node& node) : node_(node), firstInner_(lateSymbolsSoFar()) {}

  /// Calls `attempt` until all that it supposes holds.
  Values settle(llvm::function_ref<Values()> attempt) const {
    for (;;) {
      try {
        return attempt();
      } catch (const Widened& widened) {
        if (widened.carrier != this)
          throw;
      }
    }
  }

  /// Whether a size means nothing outside the body.
  bool isInner(const Size& size) const {
    bool inner = false;
    size.forEachSymbol([&](const Size::Atom& atom) { inner |= atom.lateNumber() >= firstInner_; });
    return inner;
  }

  Values flatten(const Values& values) {
    if (!slots_)
      slots_.emplace(values.size());
    checkLength("its body's list of results", values.size(), slots_->size());
    Values flat;
    for (auto [value, slot] : llvm::zip(values, *slots_)) {
      std::optional<Sequence> sequence = Sequence::behind(node_, value);
      if (slot.isSequence.value_or(sequence.has_value()) != sequence.has_value())
        throw Error("one of its values is sometimes a sequence and sometimes a tensor");
      slot.isSequence = sequence.has_value();
      if (!sequence) {
        flat.push_back(value);
      } else if (!sequence->isListed() || !sequence->tail.empty()) {
        Packed items = inRowMajor(sequence->packed());
        admit(items, slot);
        flat.insert(flat.end(), {items.data, items.shapes});
      } else if (slot.form) {
        flat.push_back(node_.g.constant(Tensor(slot.type, {0})));
        flat.push_back(node_.g.constant(Tensor(DType::I64, {0, std::ssize(*slot.form)})));
      }
    }
    return flat;
  }

  /// Tensors after those that flatten() gave stay as they are.
  Values restore(ArrayRef<Value> flat) const {
    Builder& g = node_.g;
    Values values;
    for (const Slot& slot : slots_.value()) {
      Sequence sequence;
      if (slot.form)
        sequence.head = {{g, flat[0]}, {g, flat[1]}, *slot.form};
      values.push_back(slot.isSequence == true ? sequence.handle(node_) : flat[0]);
      flat = flat.drop_front(slot.form ? 2 : slot.isSequence != true);
    }
    return join(values, flat.vec());
  }

private:
  struct Slot {
    std::optional<bool> isSequence;
    /// Nothing for a sequence that has only been seen empty.
    std::optional<Shape> form;
    DType type = DType::F32;
  };

  int64_t lateSymbolsSoFar() const {
    return node_.g.scalar(DType::Bool, 0)
        .getContext()
        ->getLoadedDialect<GraphDialect>()
        ->lateSymbols;
  }

  void admit(const Packed& items, Slot& slot) const {
    Shape form = commonForm(items.form, slot.form.value_or(items.form));
    for (Size& size : form)
      size = isInner(size) ? Packed::kVaries : size;
    if (slot.form == form)
      return;
    slot.form = form;
    slot.type = items.data.type();
    throw Widened(this);
  }

  Node& node_;
  int64_t firstInner_;
  std::optional<std::vector<Slot>> slots_;
};

/// A loop that only appends to the sequences that have a mark, so that their items are its stacks,
/// and nothing is copied from round to round.
Values appendingLoop(Node& node, const Values& initial, const Values& marks, Builder::LoopBody body,
                     LoopMaker make) {
  Carrier carrier(node);
  auto unmarked = [&](const Values& values) {
    checkLength("its body's list of carried values", values.size(), marks.size());
    Values kept;
    for (auto [value, mark] : llvm::zip(values, marks))
      if (!mark)
        kept.push_back(value);
    return kept;
  };
  auto withMarked = [&](Values values, llvm::function_ref<Sequence(size_t)> marked) {
    for (auto [at, mark] : llvm::enumerate(marks))
      if (mark)
        values.insert(values.begin() + at, marked(at).handle(node));
    return values;
  };
  auto round = [&](const Size& number, const Values& flat) {
    Round made = body(number, withMarked(carrier.restore(flat),
                                         [&](size_t at) { return Sequence{.unread = marks[at]}; }));
    if (llvm::any_of(made.slices, [&](Value slice) { return Sequence::behind(node, slice); }))
      throw Error("its body gives a sequence as a scan output");
    Values next = carrier.flatten(unmarked(made.next));
    for (auto [value, mark] : llvm::zip(llvm::reverse(made.next), llvm::reverse(marks))) {
      if (!mark)
        continue;
      Sequence grown = Sequence::behind(node, value).value_or(Sequence());
      auto fits = [&](const Expr& item) {
        return item.shape() == grown.tail[0].shape() &&
               llvm::none_of(item.shape(), [&](const Size& size) { return carrier.isInner(size); });
      };
      if (grown.unread != mark || grown.tail.empty() || !llvm::all_of(grown.tail, fits))
        throw NotOnlyAppended(mark);
      made.slices.push_back(stack(grown.tail, 0));
    }
    return Round{next, made.slices};
  };
  Values results = carrier.settle(
      [&] { return carrier.restore(make(carrier.flatten(unmarked(initial)), round)); });
  // The first sequence's stack is the last.
  size_t own = results.size() - (marks.size() - llvm::count(marks, nullptr)), next = results.size();
  return withMarked({results.begin(), results.begin() + own}, [&](size_t at) {
    Expr rounds(node.g, results[--next]);
    Packed items =
        Packed::ofStack(rounds.reshape(join({rounds.size(0) * rounds.size(1)}, rounds.shape(2))));
    Sequence before = Sequence::behind(node, initial[at]).value();
    return Sequence{before.count() == 0 ? items : before.packed().followedBy(items)};
  });
}

} // namespace

Values branchOfSequences(Node& node, Value condition, llvm::function_ref<Values(bool)> body) {
  Carrier carrier(node);
  return carrier.settle([&] {
    return carrier.restore(node.g.branch(
        condition, [&] { return carrier.flatten(body(true)); },
        [&] { return carrier.flatten(body(false)); }));
  });
}

Values loopOfSequences(Node& node, const Values& initial, LoopMaker make, Builder::LoopBody body) {
  Values marks;
  for (Value value : initial)
    marks.push_back(Sequence::behind(node, value) ? node.makeAbsent() : nullptr);
  for (;;) {
    try {
      return appendingLoop(node, initial, marks, body, make);
    } catch (const NotOnlyAppended& failed) {
      auto mark = llvm::find(marks, failed.unread);
      if (mark == marks.end())
        throw;
      *mark = nullptr;
    }
  }
}

} // namespace wherry::onnx_import
