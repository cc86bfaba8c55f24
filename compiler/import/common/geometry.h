// Where the windows of a convolution or a pool lie.
#pragma once

#include "compiler/rewrite/builder/expr.h"

namespace wherry::graph {

struct Geometry {
  Window window;
  Shape after, inputs, outputs;
  std::string autoPad;

  /// For a window that has no padding, or else as much as TensorFlow's SAME gives.
  Geometry(Window unpadded, Shape sizes, bool same)
      : window(std::move(unpadded)), after(sizes.size(), 0), inputs(std::move(sizes)),
        autoPad(same ? "SAME_UPPER" : "VALID") {}

  bool padsToSame() const { return autoPad.starts_with("SAME"); }
  void splitPadding(size_t axis, const Size& total);
  /// Works out the sizes of the result of sliding the window over the input.
  void slide(Builder& g, bool roundsUp);
  /// For each spatial axis, the matrix of where each tap (row) of each output (column) reads.
  Exprs tapCoordinates(Builder& g) const { return tapCoordinates(g, window, tapShape(), outputs); }
  /// The same, for a window whose `taps` may be known only at run time.
  static Exprs tapCoordinates(Builder& g, const Window& window, const Shape& taps,
                              const Shape& outputs);

private:
  Shape tapShape() const { return {window.taps.begin(), window.taps.end()}; }
};

} // namespace wherry::graph
