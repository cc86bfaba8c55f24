// The operators that sort elements into groups, or look them up.
#include "compiler/import/common/arrays.h"
#include "compiler/import/common/orders.h"
#include "compiler/import/tflite/operators.h"

#include <bit>
#include <cfloat>

namespace wherry::tflite_import {
namespace {

/// How many entries of an ascending vector are not above each element of `x`, by bisection.
Expr countNotAbove(const Expr& sorted, const Expr& x) {
  int64_t count = knownSizes("the length of its table", {sorted.count()})[0];
  Expr found = x.like(x.g().scalar(DType::I32, 0)).broadcast(x.shape());
  for (auto step = std::bit_floor(static_cast<uint64_t>(count)); step > 0; step /= 2) {
    Expr trial = min(found + step, count);
    found = select(x < sorted.take(trial - 1, 0), found, trial);
  }
  return found;
}

Value importBucketize(Node& node) {
  std::vector<double> edges;
  if (const auto* given = node.options<fb::BucketizeOptions>().boundaries())
    edges.assign(given->begin(), given->end());
  if (!llvm::is_sorted(edges))
    throw Error("its boundaries are not in order", kDamaged);
  Expr x = node.input(0).to(node.input(0).type() == DType::F64 ? DType::F64 : DType::F32);
  Value sorted = node.g.constant(Tensor::fromDoubles(x.type(), {std::ssize(edges)}, edges));
  return countNotAbove(x.like(sorted), x);
}

Results importHashtableLookup(Node& node) {
  Expr wanted = node.ranked(0, 1), keys = node.ranked(1, 1), values = node.input(2);
  node.g.requireEqual(values.size(normalizeAxis(0, values.rank())), keys.count(),
                      "it needs a row for each key");
  Expr at = max(countNotAbove(keys, wanted) - 1, 0), hits = equal(keys.take(at, 0), wanted);
  return Values{select(hits.along(0, values.rank()), values.take(at, 0), 0), hits.to(DType::U8)};
}

Results importUnique(Node& node) {
  Expr x = node.ranked(0, 1);
  auto [firsts, groups] = distinctRows(x.unsqueeze(1), /*ascending=*/false);
  return Values{x.take(firsts, 0), groups.to(node.result(1).type())};
}

/// What a segment with no elements gets.
Expr emptySegment(const Expr& x, Fn fn) {
  if (fn == Fn::Add || fn == Fn::Mul)
    return x.like(fn == Fn::Mul);
  // Integers saturate.
  double largest = x.type() == DType::F64 ? DBL_MAX : FLT_MAX;
  return x.like(fn == Fn::Max ? -largest : largest);
}

/// `ids` have the first axes of `x`. What has a negative one is left out.
Expr foldSegments(const Expr& x, const Expr& ids, const Size& count, Fn fn) {
  if (x.type() == DType::Bool)
    throw Error("it cannot take bool operands");
  if (ids.rank() > x.rank())
    throw Error("its segments have more axes than its data");
  for (auto [size, due] : llvm::zip(ids.shape(), x.shape()))
    x.g().requireEqual(size, due, "it needs a segment for each element");
  Shape inner = x.shape(ids.rank());
  Expr rows = select(ids < 0, 0, ids + 1).along(0, 2);
  return emptySegment(x, fn)
      .broadcast({count + 1, product(inner)})
      .scatter(rows, x.reshape({ids.count(), product(inner)}), 0, fn)
      .slice(0, 1, count)
      .reshape(join({count}, inner));
}

Value importSegmentSum(Node& node) {
  Expr ids = node.indices(1);
  return foldSegments(node.input(0), ids,
                      measureCount(ids.flat().pad(0, 1, 0, -1).total(Fn::Max) + 1), Fn::Add);
}

Importer unsorted(Fn fn) {
  return [=](Node& node) {
    Shape count = node.counts(2);
    checkLength("its number of segments", count.size(), 1);
    return foldSegments(node.input(0), node.indices(1), count[0], fn);
  };
}

Value importEmbeddingLookupSparse(Node& node) {
  enum : size_t { kIds, kIndices, kShape, kWeights, kTable };
  fb::CombinerType combiner = node.options<fb::EmbeddingLookupSparseOptions>().combiner();
  bounded("combiner", static_cast<int>(combiner), 0, 2);
  Size count = node.ranked(kIds, 1).count();
  Shape outer = node.counts(kShape);
  node.shaped(kIndices, {count, extent("rank", std::ssize(outer))});
  outer.pop_back();
  Expr table = node.real(kTable), weights = node.shaped(kWeights, {count});
  Expr segments = positionsOfTuples(node.indices(kIndices).to(DType::I64), outer);
  auto total = [&](const Expr& x) { return foldSegments(x, segments, product(outer), Fn::Add); };
  Expr rows = table.take(node.indices(kIds), normalizeAxis(0, table.rank()));
  weights = weights.along(0, rows.rank());
  Expr y = total(rows * weights);
  if (combiner != fb::CombinerType::SUM) {
    Expr norm =
        combiner == fb::CombinerType::MEAN ? total(weights) : sqrt(total(weights * weights));
    y = select(equal(total(weights.filled(weights.shape(), 1)), 0), y, y / norm);
  }
  return y.reshape(join(outer, table.shape(1)));
}

Value importSparseToDense(Node& node) {
  Shape shape = node.counts(1);
  Expr indices = node.indices(0).to(DType::I64), values = node.input(2);
  if (indices.rank() < 2)
    indices = indices.along(0, 2);
  node.g.requireEqual(indices.size(-1), std::ssize(shape), "an index needs an entry for each axis");
  Expr positions = positionsOfTuples(indices, shape).flat();
  return node.input(3)
      .reshape({})
      .broadcast({product(shape)})
      .scatter(positions, values.flat().broadcast(positions.shape()), 0)
      .reshape(shape);
}

/// FarmHash's Fingerprint64 of 8 to 16 bytes, from the first 8 and the last 8.
Expr fingerprint(const Expr& first, const Expr& last, int64_t bytes) {
  constexpr uint64_t kPrime = 0x9AE16A3B2F90404F;
  auto word = [&](uint64_t bits) {
    return constantVector(first.g(), {static_cast<int64_t>(bits)}, DType::U64);
  };
  auto rotated = [](const Expr& x, int by) { return (x >> by) | (x << (64 - by)); };
  Expr factor = word(kPrime + 2 * bytes), a = first + word(kPrime);
  auto mixed = [&](const Expr& x, const Expr& y) {
    Expr product = x.map(Fn::Xor, y) * factor;
    return product.map(Fn::Xor, product >> 47);
  };
  Expr d = (rotated(a, 25) + last) * factor;
  return mixed(d, mixed(rotated(last, 37) * factor + a, d)) * factor;
}

/// Each seed gives a bit: the sign of the weighted sum of the hashes of it with each item.
Value importLshProjection(Node& node) {
  Builder& g = node.g;
  auto kind = static_cast<int>(node.options<fb::LSHProjectionOptions>().type());
  bool dense = bounded("type", kind, 1, 2) == static_cast<int>(fb::LSHProjectionType::DENSE);
  Dims sizes = knownSizes("the shape of its seeds", node.ranked(0, 2).shape());
  bounded("number of bits", sizes[1], 1, 32);
  Expr items = node.input(1);
  Size count = items.size(normalizeAxis(0, items.rank()));
  int64_t width = bounded("number of words in an item",
                          knownSizes("an item's size", {product(items.shape(1))})[0], 1, 3);
  auto bitsOf = [&](const Expr& x) { return x.like(g.bitcast(x, DType::U32)).to(DType::U64); };
  Exprs words{bitsOf(node.input(0)).unsqueeze(2)};
  for (int64_t at = 0; at < width; ++at)
    words.push_back(bitsOf(items).reshape({count, width}).at(1, at));
  Expr hashes = fingerprint(words[0] | (words[1] << 32), words[width - 1] | (words[width] << 32),
                            4 * width + 4);
  Expr terms = hashes.to(DType::I64).to(DType::F64);
  if (node.has(2))
    terms = terms * node.shaped(2, {count}).to(DType::F64);
  Expr bits = (terms.sum({2}).squeeze(2) > 0).to(DType::I32);
  if (dense)
    return bits.flat();
  return (bits << iota(g, sizes[1], DType::I32).reversed(0)).sum({1}).flat() +
         (iota(g, sizes[0], DType::I32) << sizes[1]);
}

} // namespace

Operators segmentOperators() {
  return {
      {"BUCKETIZE", importBucketize},
      {"EMBEDDING_LOOKUP_SPARSE", importEmbeddingLookupSparse},
      {"HASHTABLE_LOOKUP", importHashtableLookup},
      {"LSH_PROJECTION", importLshProjection},
      {"SEGMENT_SUM", importSegmentSum},
      {"SPARSE_TO_DENSE", importSparseToDense},
      {"UNIQUE", importUnique},
      {"UNSORTED_SEGMENT_MAX", unsorted(Fn::Max)},
      {"UNSORTED_SEGMENT_MIN", unsorted(Fn::Min)},
      {"UNSORTED_SEGMENT_PROD", unsorted(Fn::Mul)},
      {"UNSORTED_SEGMENT_SUM", unsorted(Fn::Add)},
  };
}

} // namespace wherry::tflite_import
