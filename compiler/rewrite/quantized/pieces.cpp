#include "compiler/rewrite/quantized/pieces.h"

#include "compiler/reference/primitives.h"
#include "compiler/rewrite/ranges.h"

namespace wherry::graph {
namespace {

/// Whole sums leave room for a bias, and those of a piece for one more bit as they are rescaled.
constexpr double kMostOfWhole = 0x1.cp30, kMostOfPiece = 0x1p30;
constexpr size_t kMaxPieces = 16;
/// Pieces start where vectors do.
constexpr int64_t kUsualStart = 16;

struct Piece {
  Affine left, right;
  double factor = 1;
};

Range centredRangeOf(const Affine& x) {
  Range values = rangeOf(x.values), zero = rangeOf(x.zero);
  return {values.low - zero.high, values.high - zero.low};
}

class Splitter {
public:
  Splitter(Builder& g, Operation* op)
      : g(g), op(op), leftAxis(isa<MatMulOp>(op) ? rankOf(op->getResult(0)) - 1 : 1),
        rightAxis(isa<MatMulOp>(op) ? leftAxis - 1 : isa<ConvOp>(op)) {}

  /// Returns whether the sums of `piece` could be kept within `most`.
  bool add(const Piece& piece, double most) {
    double reach = reachOfSums(piece);
    if (reach <= most) {
      pieces.push_back(piece);
      return pieces.size() <= kMaxPieces;
    }
    bool inBytes = byteWidth(dtypeOf(piece.right.values)) == 2 &&
                   (reach > 4 * kMostOfPiece || !canHalve(piece));
    if (!inBytes && (!canHalve(piece) || reach > kMaxPieces * kMostOfPiece))
      return false;
    auto [first, second] = inBytes ? bytesOf(piece) : halvesOf(piece);
    return add(first, kMostOfPiece) && add(second, kMostOfPiece);
  }

  std::vector<Piece> pieces;

private:
  Size depthOf(const Piece& piece) const { return sizeOf(piece.left.values, leftAxis); }

  double reachOfSums(const Piece& piece) const {
    const Tensor *weights = constantOf(piece.right.values), *zero = constantOf(piece.right.zero);
    Range left = centredRangeOf(piece.left);
    if (weights && zero) {
      Tensor centred =
          reference::map(Fn::Sub, {weights->converted(DType::I32), zero->converted(DType::I32)},
                         DType::I32, weights->dims());
      return double(reachOf(rangeOfSums(op, centred, left)));
    }
    double share = canHalve(piece) ? double(depthOf(piece).constant()) /
                                         double(sizeOf(op->getOperand(0), leftAxis).constant())
                                   : 1;
    return double(reachOf(left)) * double(reachOf(centredRangeOf(piece.right))) * termsOf(op) *
           share;
  }

  bool canHalve(const Piece& piece) const {
    auto groups = op->getAttrOfType<mlir::IntegerAttr>("groups");
    return (!groups || groups.getInt() == 1) && depthOf(piece).isConstant() &&
           depthOf(piece).constant() > 1;
  }

  std::pair<Piece, Piece> halvesOf(const Piece& piece) const {
    int64_t depth = depthOf(piece).constant(), middle = depth / 2;
    middle = middle < kUsualStart ? middle : roundUp(middle, kUsualStart);
    auto part = [&](int64_t start, int64_t length) {
      auto sliced = [&](Affine x, int64_t axis) {
        for (Value* member : {&x.values, &x.zero})
          if (sizeOf(*member, axis) != 1)
            *member = g.slice(*member, axis, start, length);
        return x;
      };
      return Piece{sliced(piece.left, leftAxis), sliced(piece.right, rightAxis), piece.factor};
    };
    return {part(0, middle), part(middle, depth - middle)};
  }

  std::pair<Piece, Piece> bytesOf(const Piece& piece) const {
    DType high = isSignedInteger(dtypeOf(piece.right.values)) ? DType::I8 : DType::U8;
    auto byte = [&](double shift, DType type) {
      auto of = [&](Value x) { return g.convert(g.map(Fn::ShiftRight, x, shift), type); };
      return Piece{piece.left,
                   {of(piece.right.values), nullptr, of(piece.right.zero)},
                   piece.factor * std::exp2(shift)};
    };
    return {byte(8, high), byte(0, DType::U8)};
  }

  Builder& g;
  Operation* op;
  const int64_t leftAxis, rightAxis;
};

} // namespace

Value productInPieces(Builder& g, Operation* op, const Affine& left, const Affine& right,
                      Value scale) {
  Splitter splitter(g, op);
  if (!splitter.add({left, right}, kMostOfWhole))
    return nullptr;
  Value total;
  for (const Piece& piece : splitter.pieces) {
    Value sums = rebuilt(op, {piece.left.centred(g), piece.right.centred(g)}, DType::I32);
    Value real = g.dequantize(sums, g.map(Fn::Mul, scale, piece.factor), g.scalar(DType::I32, 0));
    total = total ? g.add(total, real) : real;
  }
  return total;
}

} // namespace wherry::graph
