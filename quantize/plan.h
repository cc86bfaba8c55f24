// Where a model can be rounded. The plan is fixed before anything is measured; the search then
// makes one Choice for each of its sites.
#pragma once

#include "quantize/draft.h"
#include "quantize/histogram.h"
#include "quantize/matrix.h"
#include "quantize/prices.h"

namespace wherry::quantize {

enum class Role {
  Float,    ///< It is left as it is.
  Product,  ///< A convolution or matrix product.
  Table,    ///< It takes rows of a constant: embeddings.
  Computes, ///< It can work on integers, and its result has a range of its own.
  Moves,    ///< Its results are elements of its first input, and keep that one's grid.
};

struct Product {
  std::string node, op;
  std::string input; ///< What the weights multiply.
  /// Which input is constant. There is none if it multiplies two activations.
  std::optional<int> weightsAt;
  /// Of the weights, along which the result's channels lie.
  std::optional<int> axis;
  Layout layout;
  Window window;
  /// Each row of weights multiplies a row or a window of the first input, and nothing scales that.
  bool plain = false;
  /// The nodes that read its weights. Those that are shared cannot be fitted to one input.
  int sharers = 1;
  /// The node, this or the next, and which of its inputs adds a constant to each channel.
  std::optional<std::pair<std::string, int>> bias;
  double macs = 0;

  Tensor weightsIn(const Draft& draft) const {
    return *draft.floats(draft.node(node).input(*weightsAt));
  }
  bool isFitted() const { return plain && sharers == 1; }
  bool isMatrixProduct() const { return plain && window.kernel.empty(); }
  /// Whether its weights could have Reach::Eights, and gain by it.
  bool canNarrow() const { return plain && layout.taps == 1 && layout.depth >= 32; }
  /// Whether a CPU can multiply it by Winograd's method, if its input is small enough.
  bool suitsWinograd() const {
    return window.kernel == Dims{3, 3} && window.strides == Dims{1, 1} &&
           window.dilations == Dims{1, 1} && layout.groups == 1 && layout.channels() >= 16;
  }
};

/// A tensor that can be rounded, with all that share its grid.
struct Site {
  std::string tensor;
  /// The node, if this is a table's rows. What is rounded is then the table.
  std::string table;
  /// The constant, if it is a product with that which was put in for smoothing.
  std::string smoothing;
  /// Those that read it, as positions in Plan::products.
  std::vector<size_t> products;
  /// It can be rounded where it is written, for all its readers, and not only for the products.
  bool stored = false;
  /// Something else than a product reads it.
  bool shared = false;
  /// It is a product's result that one sum reads, which can take that before it is rounded.
  bool fusable = false;
  /// A product that the user keeps in floats reads it.
  bool keptFloat = false;
  /// It holds an input or an output of the model; with `edge`, one that becomes integers.
  bool input = false, output = false, edge = false;
  bool beforeWeights = false;
  /// What its operator can give, whatever the input.
  Interval bounds;
  double elements = 0;
  /// Of the convolution that writes it, if one does.
  double writerMacs = 0;
};

struct Plan {
  Role roleOf(const Node& node) const;

  /// By the node's name, where it is not Float.
  std::map<std::string, Role> roles;
  std::vector<Product> products;
  std::vector<Site> sites;
  /// For each tensor that can be rounded, its position in `sites`.
  std::map<std::string, size_t> siteOf;
  /// The tensors that some product depends on.
  std::set<std::string> beforeWeights;
};

/// How much of int16 a site's grid takes. Winograd's transforms magnify a convolution's input, and
/// are exact in 16 bits only where a Clip shows the compiler that there is room for that.
enum class Extent {
  Whole,
  Winograd2, ///< 13 bits.
  Winograd4, ///< A little over 9 bits, and as fast as 8.
};

/// What is done at a site.
struct Choice {
  /// The bits in which the tensor is written, or 0 if it is not rounded there.
  int bits = 0;
  /// Of the products that read it, or of the table.
  LayerForm form = LayerForm::Float;
  /// Those that can have Reach::Eights.
  bool narrow = false;
  Extent extent = Extent::Whole;

  auto operator<=>(const Choice&) const = default;
};

inline bool hasFloatWeights(LayerForm form) {
  return form == LayerForm::Weights16 || form == LayerForm::Float;
}

/// One for each site.
using Choices = std::vector<Choice>;

/// The tensors whose types are needed.
Names tensorsToDescribe(const Draft& draft);
Plan makePlan(const Draft& draft, const Types& types, const Options& options, const Prices& prices);
/// Plan::roles.
std::map<std::string, Role> findRoles(const Draft& draft, const Types& types,
                                      const Options& options, const Prices& prices);
/// The role that a node has if its data allow.
Role kindOf(const Node& node);
/// How many of a node's inputs, from the first, are data and not parameters.
int dataInputsOf(const Node& node);
/// Those of them that are not constant.
Names dataOf(const Draft& draft, const Node& node);
/// Throws if the model has quantised operators already.
void refuseQuantized(const Draft& draft, const Path& path);

} // namespace wherry::quantize
