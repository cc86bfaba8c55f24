// How a product reads its two operands and multiplies them. The schedule (contraction.cpp) decides
// which invocation takes which rows, columns and steps of the depth, and is the same for every kind
// of factors.
#pragma once

#include "compiler/gpu/contraction.h"

namespace wherry::gpu {

/// How the factors would like the depth walked. Each count is a power of two.
struct Pace {
  /// The steps that one load of a row gives.
  int left = 1;
  /// The steps that share work, such as a block's scales, and so are best taken in one turn.
  int64_t stretch = 1;
  /// The operations that make a weight of what is stored.
  int64_t decoding = 0;
  /// The most rounds of loops that finish() takes.
  Size finishing;
  /// Whether accumulate() can itself leave out a row that is absent, whatever that reads as.
  bool dropsRows = false;
  /// Whether a turn takes about a row's registers beyond its tile and its factors.
  bool isHeavy = false;
};

/// The factors of a few steps of the depth, for one tile.
struct Turn {
  int64_t rows, vectors, steps;
  /// The steps in each vector that `left` gives: 1 or 4.
  int together;
  /// (row, first step) and (first step, vector). Each call may be a load.
  function_ref<Vector(int64_t, int64_t)> left, right;
  /// For Pace::dropsRows: the run of each row, or none if `left` has dealt with those.
  ArrayRef<Run> runs = {};
};

/// A few columns of the right operand at one tap, by the step of the depth.
using Columns = std::function<Vector(const DepthStep&)>;
/// (batch, tap, first column, lanes). That column exists, and is a multiple of the lanes.
using RightOperand = std::function<Columns(Index, Index, Index, int)>;

/// These widen both operands to the type of the sum, and use one multiply-add for each product.
class Factors {
public:
  Factors(Kernel& k, const Contraction& c, RightOperand right);
  virtual ~Factors() = default;

  const Pace& pace() const { return pace_; }
  /// So many steps of a row, from an offset in the left operand.
  virtual Vector left(Index offset, int steps) const;
  Columns right(Index batch, Index tap, Index column, int lanes) const {
    return right_(batch, tap, column, lanes);
  }
  /// `tile` is by row and then by vector.
  virtual Vectors accumulate(Vectors tile, const Turn& turn) const;
  /// The product at (batch, row, first column), given the whole of its sum.
  virtual Vector finish(Index, Index, Index, Vector sum) const { return sum; }

protected:
  /// `left` is a scalar.
  virtual Vector multiplyAdd(Vector left, Vector right, Vector sum) const {
    return fma(left.broadcast(sum.lanes()), right, sum);
  }

  Kernel& k_;
  const Contraction& c_;
  RightOperand right_;
  Pace pace_;
};

/// contraction.cpp's schedule.
std::string scheduleTiles(Kernel& k, const Contraction& c, const Factors& factors);

/// Packs `weights`, which are laid out as c.weights are, and reads them as `type`.
RightOperand packedInStrips(Kernel& k, const Contraction& c, const Tensor& weights, DType type);

/// As Vector::like, but a vector of float16 gets one of its own type.
Vector constantLike(Vector x, double value);
/// Rounds float32 to float16, for arithmetic in that.
Vector asHalves(Vector x);

} // namespace wherry::gpu
