// What a product's weights multiply: the mean of each column's input, and how neighbouring columns'
// inputs vary together. The first corrects the bias, and the second lets each weight make up for
// the rounding of those before it.
#pragma once

#include "quantize/matrix.h"

namespace wherry::quantize {

class Moments {
public:
  Moments(const Layout& layout, Window window);

  /// Takes at most `most` of the rows, or of the places of the window.
  void add(const Tensor& input, int64_t most);
  /// Ends the adding. The second moments H of each block become (I + M) D (I + M)ᵀ.
  void finish();

  /// Columns are related only within a block of this many.
  int64_t block() const { return block_; }
  /// M: how much of the error in each earlier column of its block a column makes up for.
  std::span<const float> feedback(int64_t group, int64_t column) const {
    return {&products_[(group * layout_.depth + column) * block_], size_t(column % block_)};
  }
  /// D: the noise in the result from an error of 1 in a column, once later ones have made up for
  /// it.
  float harm(int64_t group, int64_t column) const {
    return products_[(group * layout_.depth + column) * block_ + column % block_];
  }
  /// Drawn towards 0 where few rows were seen.
  double mean(int64_t group, int64_t column) const {
    return sums_[group * layout_.depth + column] / (seen_ + kPriorRows);
  }

private:
  static constexpr double kPriorRows = 4;

  void gather(const Tensor& input, const Dims& places, int64_t place, float* patch) const;
  void accumulate(const float* patches);

  Layout layout_;
  Window window_;
  int64_t block_, seen_ = 0;
  std::vector<double> sums_;
  /// For each column of each group, a row of its block's lower triangle.
  std::vector<float> products_;
};

} // namespace wherry::quantize
