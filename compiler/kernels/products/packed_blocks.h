// A block matrix as a module holds it, and the code that reads it. Every CPU and GPU schedule goes
// through this, whatever its number of rows, so products and lookups share one copy.
//
// The matrix's rows are a product's columns. They lie side by side in strips, so that a load gives
// one item for each lane. Codes take as few bits as their range allows, or four if a table of 16
// holds them all, and those bits are split into planes of 8, 4, 2 and 1. A word of a plane has one
// byte for each of four neighbouring steps of the depth, and later steps in its higher bits, so a
// shift and a mask give what a dot product of bytes takes. Each plane and parameter is an array
// [strip, item, lane].
#pragma once

#include "compiler/emit/emitter.h"
#include "compiler/graph/block_matrix.h"

namespace wherry {

/// The step `round * period + offset` of the depth, in a form that lets most divisions fold.
struct DepthStep {
  Index round;
  int64_t period = 1, offset = 0;

  Index index() const { return round * period + offset; }
  DepthStep operator+(int64_t steps) const { return {round, period, offset + steps}; }
  Index operator/(int64_t divisor) const;
  Index operator%(int64_t divisor) const;
};

class PackedBlocks {
public:
  /// Reads neighbouring elements of an array, in their compute type.
  using Load = std::function<Vector(Index at, int lanes)>;
  /// `keep` puts an array in the module.
  PackedBlocks(Emitter& k, const graph::BlockMatrix& matrix, int stripWidth,
               function_ref<Load(Tensor)> keep);

  /// Neighbours in a strip.
  struct Columns {
    Index strip, first;
    int lanes;
  };
  Columns columnsAt(Index column, int lanes) const {
    return {column / width_, column % width_, lanes};
  }
  Columns strip(Index number) const { return {number, 0, width_}; }

  /// What makes a stored code an element: (code - zero) * scale - min. No vector stands for none.
  struct Grid {
    Vector scale, zero, min;

    /// The element whose code, times `gain`, is given.
    Vector apply(Vector code, double gain) const;
    /// The element whose code is 0.
    Vector offset() const;
  };
  /// For codes from which `centre` has been taken.
  Grid gridOf(const Columns& columns, const DepthStep& step, int centre = 0) const;
  /// The zero point, if all blocks have the same and no min.
  std::optional<double> sharedZero() const;

  /// Words of four codes or, if there is a table, of their numbers in it.
  Vector group(const Columns& columns, const DepthStep& step) const;
  /// The same with the table applied.
  Vector codesOfGroup(const Columns& columns, const DepthStep& step) const;
  /// A code as float32, and the power of two by which it is too large.
  std::pair<Vector, double> code(const Columns& columns, const DepthStep& step) const;
  Vector element(const Columns& columns, const DepthStep& step) const;

  int64_t depth() const { return depth_; }
  /// A power of two up to 32, of steps that share their parameters.
  int64_t run() const { return run_; }
  /// After so many steps, code() uses the same shifts again.
  int64_t period() const;
  /// Stored codes are from 0 to this.
  int largestCode() const { return table_.empty() ? (1 << bits_) - 1 : 255; }
  ArrayRef<int64_t> table() const { return table_; }
  std::string text() const;

private:
  struct Array {
    Load load;
    int64_t steps = 1; ///< That an item serves.
    int64_t items = 0; ///< Of a strip.
  };
  /// An array, or else one value for all.
  struct Parameter : Array {
    double shared = 0;
  };

  /// Chooses bits_ and table_. Gives the code that is stored as 0, and fills in what each byte of
  /// `codes` is stored as.
  int chooseForm(const Tensor& codes, std::array<uint8_t, 256>& stored);
  void packPlanes(const Tensor& codes, const std::array<uint8_t, 256>& stored,
                  function_ref<Load(Tensor)> keep);
  /// `values` are [rows, items].
  Array packArray(const Tensor& values, int64_t steps, function_ref<Load(Tensor)> keep) const;
  Parameter packParameter(const Tensor& values, int64_t steps, int added,
                          function_ref<Load(Tensor)> keep) const;

  Vector load(const Array& array, const Columns& columns, const DepthStep& step) const;
  /// No vector if all blocks have `neutral`.
  Vector load(const Parameter& parameter, const Columns& columns, const DepthStep& step,
              double neutral) const;
  Vector shiftedDown(Vector words, Index bits) const;
  Vector throughTable(Vector numbers) const;

  Emitter& k_;
  int width_;
  int64_t depth_, run_;
  DType type_;
  int bits_ = 0; ///< None for floats.
  Dims table_;
  /// Of the lowest bits first.
  std::vector<Array> planes_;
  Parameter scales_, zeros_, mins_, superScales_, superMins_;
};

} // namespace wherry
