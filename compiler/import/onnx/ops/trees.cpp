// The tree ensembles of ai.onnx.ml. Where the specification is silent, as on two classes that share
// one score, they follow ONNX Runtime.
#include "compiler/import/common/forest.h"
#include "compiler/import/onnx/ops/scores.h"

#include <cmath>

namespace wherry::onnx_import {
namespace {

using Test = TreeNode::Test;

constexpr int64_t kMostTargets = 1 << 20;
/// In the order of Test, and of TreeEnsemble's numbers.
constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                       "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};

/// A list with an entry for each of `count` things.
Dims listOf(Node& node, const std::string& name, size_t count, bool required = true) {
  Dims values = node.integers(name.c_str(), Dims());
  if (values.empty() && !required)
    values.resize(count);
  checkLength(name.c_str(), values.size(), count);
  return values;
}

/// Numbers that come as floats, or as a tensor under a longer name.
std::vector<double> numbersOf(Node& node, const std::string& name) {
  std::vector<double> values = node.reals(name.c_str());
  std::string other = name + "_as_tensor";
  if (!node.has(other.c_str()))
    return values;
  if (!values.empty())
    throw Error(format("it has both {} and {}", name, other));
  return node.tensor(other.c_str()).toDoubles();
}

/// Trees compare float64 as it is, and all else as float32.
Expr treeFeatures(Node& node) {
  return featuresOf(node, node.input(0).type() == DType::F64 ? DType::F64 : DType::F32);
}

/// Of the two older operators, whose lists of weights have names that start with `prefix`.
Forest listedForest(Node& node, const std::string& prefix, int64_t targets) {
  node.ignore("nodes_hitrates");
  node.ignore("nodes_hitrates_as_tensor");
  std::vector<std::string> modes = node.texts("nodes_modes");
  size_t count = modes.size();
  Dims trees = listOf(node, "nodes_treeids", count), ids = listOf(node, "nodes_nodeids", count);
  Dims features = listOf(node, "nodes_featureids", count);
  Dims trues = listOf(node, "nodes_truenodeids", count);
  Dims falses = listOf(node, "nodes_falsenodeids", count);
  Dims missing = listOf(node, "nodes_missing_value_tracks_true", count, /*required=*/false);
  std::vector<double> thresholds = numbersOf(node, "nodes_values");
  checkLength("nodes_values", thresholds.size(), count);

  Forest forest{.targets = targets};
  std::map<std::pair<int64_t, int64_t>, int64_t> positions;
  std::set<int64_t> seen;
  for (size_t at = 0; at < count; ++at) {
    if (!positions.emplace(std::pair(trees[at], ids[at]), at).second)
      throw Error(format("tree {} has two nodes numbered {}", trees[at], ids[at]));
    if (seen.insert(trees[at]).second)
      forest.roots.push_back(at);
  }
  auto positionOf = [&](int64_t tree, int64_t id) {
    auto found = positions.find({tree, id});
    if (found == positions.end())
      throw Error(format("tree {} has no node {}", tree, id));
    return found->second;
  };
  for (size_t at = 0; at < count; ++at) {
    const std::string_view* mode = llvm::find(kModes, modes[at]);
    auto test = Test(mode - kModes);
    if (mode == std::end(kModes) || test == Test::Member)
      throw Error(format("the mode {} is not supported", quote(modes[at])));
    forest.nodes.push_back(test == Test::Leaf ? TreeNode()
                                              : TreeNode{test,
                                                         features[at],
                                                         {thresholds[at]},
                                                         missing[at] == 1,
                                                         positionOf(trees[at], trues[at]),
                                                         positionOf(trees[at], falses[at])});
  }
  std::vector<double> weights = numbersOf(node, prefix + "_weights");
  for (auto [tree, id, target, weight] :
       llvm::zip(listOf(node, prefix + "_treeids", weights.size()),
                 listOf(node, prefix + "_nodeids", weights.size()),
                 listOf(node, prefix + "_ids", weights.size()), weights)) {
    if (target < 0 || target >= targets)
      throw Error(format("{}_ids has {}, but there are {}", prefix, target, targets));
    // Old converters give weights to branches too, which count for nothing.
    forest.nodes[positionOf(tree, id)].weights.emplace_back(target, weight);
  }
  return forest;
}

Expr rowOf(const Expr& like, const std::vector<double>& values) {
  return like.like(
      like.g().constant(Tensor::fromDoubles(like.type(), {std::ssize(values)}, values)));
}

/// In the order of their numbers.
enum class Aggregate { Average, Sum, Min, Max };

Expr aggregated(Forest& forest, Aggregate how, const Expr& x) {
  forest.fold = how == Aggregate::Min ? Fn::Min : how == Aggregate::Max ? Fn::Max : Fn::Add;
  Expr y = predict(forest, x);
  if (forest.fold != Fn::Add)
    return select(equal(y, identityOf(forest.fold, y.type()).getDouble(0)), 0, y);
  return how == Aggregate::Average ? y / double(forest.roots.size()) : y;
}

Value importRegressor(Node& node) {
  Forest forest = listedForest(node, "target", node.integerIn("n_targets", 1, kMostTargets));
  // With one target, only a leaf's first weight counts. skl2onnx repeats it for `decision_leaf`.
  for (TreeNode& each : forest.nodes)
    if (forest.targets == 1 && each.weights.size() > 1)
      each.weights.resize(1);
  std::string name = node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  auto names = {"AVERAGE", "SUM", "MIN", "MAX"};
  Expr y =
      aggregated(forest, Aggregate(llvm::find(names, name) - names.begin()), treeFeatures(node));
  if (std::vector<double> bases = numbersOf(node, "base_values"); !bases.empty()) {
    checkLength("base_values", bases.size(), forest.targets);
    y = y + rowOf(y, bases);
  }
  return transformed(y, transformOf(node)).to(DType::F32);
}

/// What the leaves of a classifier give to.
struct Census {
  explicit Census(const Forest& forest) {
    size_t fewest = SIZE_MAX;
    for (const TreeNode& each : forest.nodes) {
      std::set<int64_t> own;
      for (auto [target, weight] : each.weights) {
        own.insert(target);
        noneNegative &= weight >= 0;
      }
      classes.insert(own.begin(), own.end());
      fewest = each.test == Test::Leaf ? std::min(fewest, own.size()) : fewest;
    }
    // Either all leaves give to the same classes, or each class has a tree to itself.
    std::set<int64_t> sure;
    for (auto [at, root] : llvm::enumerate(forest.roots)) {
      size_t end = at + 1 < forest.roots.size() ? forest.roots[at + 1] : forest.nodes.size();
      std::set<int64_t> own;
      for (const TreeNode& each : ArrayRef(forest.nodes).slice(root, end - root))
        if (each.test == Test::Leaf)
          own.insert(each.weights.size() == 1 ? each.weights[0].first : -1);
      if (own.size() == 1 && !own.contains(-1))
        sure.insert(*own.begin());
    }
    varies = fewest != classes.size() && sure != classes;
  }

  std::set<int64_t> classes;
  bool noneNegative = true;
  /// Whether it depends on the row which classes get a score.
  bool varies = false;
};

/// The sums for `count` classes, and whether any leaf gave to each.
std::pair<Expr, Expr> classSums(Forest& forest, const Census& census, int64_t count,
                                const Expr& x) {
  forest.votes = census.noneNegative;
  forest.targets = count << census.varies;
  if (!census.varies) {
    std::vector<double> scored(count);
    for (int64_t each : census.classes)
      scored[each] = 1;
    return {predict(forest, x), rowOf(x, scored).unsqueeze(0) > 0};
  }
  for (TreeNode& each : forest.nodes)
    for (auto [target, weight] : TreeNode::Weights(each.weights))
      each.weights.emplace_back(count + target, 1);
  Expr sums = predict(forest, x);
  return {sums.slice(1, 0, count), sums.slice(1, count, count) > 0};
}

/// The score is the second class's, though converters give it to the first. If no weight is
/// negative, it is a probability, unless a sigmoid follows: ONNX Runtime forgets that in its label.
Values classifyByOneScore(Forest& forest, const Census& census, const Dims& labels,
                          const std::vector<double>& bases, Transform transform, const Expr& x) {
  int64_t column = *census.classes.begin();
  forest.targets = column + 1;
  forest.votes = census.noneNegative;
  Expr score = predict(forest, x).slice(1, column, 1);
  score = bases.empty() ? score : score + bases[0];
  bool alone = column == 1 || bases.size() == 2;
  Expr scores = alone ? transformed(score.pad(1, column, 1 - column), transform)
                      : bothClasses(score, transform, census.noneNegative);
  bool isProbability = census.noneNegative && (alone || transform != Transform::Logistic);
  return {eitherLabel(score > (isProbability ? 0.5 : 0), labels[0], labels[1]),
          scores.to(DType::F32)};
}

Results importClassifier(Node& node) {
  Dims labels = labelsOf(node, "classlabels_int64s");
  int64_t count = std::ssize(labels);
  if (count == 0 || count > kMostTargets)
    throw Error(format("it has {} labels", count));
  Forest forest = listedForest(node, "class", count);
  std::vector<double> bases = numbersOf(node, "base_values");
  Transform transform = transformOf(node);
  Expr x = treeFeatures(node);
  Census census(forest);
  if (count == 2 && census.classes.size() == 1 &&
      bases.size() <= (census.classes.contains(0) ? 2 : 0))
    return classifyByOneScore(forest, census, labels, bases, transform, x);
  census.varies &= bases.empty();
  auto [scores, scored] = classSums(forest, census, count, x);
  if (!bases.empty()) {
    checkLength("base_values", bases.size(), count);
    scores = scores + rowOf(scores, bases);
  }
  bool allCompete = !bases.empty() || (!census.varies && std::ssize(census.classes) == count);
  return Values{bestLabel(allCompete ? scores : select(scored, scores, -INFINITY), labels),
                transformed(scores, transform).to(DType::F32)};
}

Value importEnsemble(Node& node) {
  node.ignore("nodes_hitrates");
  Dims modes = node.tensor("nodes_modes").toIntegers();
  std::vector<double> splits = node.tensor("nodes_splits").toDoubles(), members;
  std::vector<double> weights = node.tensor("leaf_weights").toDoubles();
  if (node.has("membership_values"))
    members = node.tensor("membership_values").toDoubles();
  int64_t count = std::ssize(modes);
  checkLength("nodes_splits", splits.size(), count);
  // The leaves follow the branches.
  auto children = [&](const std::string& side) {
    Dims ids = listOf(node, "nodes_" + side + "nodeids", count);
    for (auto [id, isLeaf] : llvm::zip(ids, listOf(node, "nodes_" + side + "leafs", count))) {
      if (id < 0 || id >= (isLeaf ? std::ssize(weights) : count))
        throw Error(format("it has no {} {}", isLeaf ? "leaf" : "node", id));
      id += isLeaf ? count : 0;
    }
    return ids;
  };
  Forest forest{.roots = node.integers("tree_roots"),
                .targets = node.integerIn("n_targets", 1, kMostTargets)};
  for (int64_t root : forest.roots)
    if (root < 0 || root >= count)
      throw Error(format("it has no node {}", root));
  auto set = members.begin();
  for (auto [mode, feature, split, missing, ifTrue, ifFalse] :
       llvm::zip(modes, listOf(node, "nodes_featureids", count), splits,
                 listOf(node, "nodes_missing_value_tracks_true", count, /*required=*/false),
                 children("true"), children("false"))) {
    if (mode < 0 || mode >= int64_t(Test::Leaf))
      throw Error(format("the mode {} is not supported", mode));
    forest.nodes.push_back({Test(mode), feature, {split}, missing != 0, ifTrue, ifFalse});
    if (Test(mode) != Test::Member)
      continue;
    auto end = std::find_if(set, members.end(), [](double value) { return std::isnan(value); });
    forest.nodes.back().values.assign(set, end);
    set = end + (end != members.end());
  }
  for (auto [target, weight] : llvm::zip(listOf(node, "leaf_targetids", weights.size()), weights))
    forest.nodes.push_back({.weights = {{target, weight}}});
  auto how = Aggregate(node.integerIn("aggregate_function", 0, 3, 1));
  auto transform = Transform(node.integerIn("post_transform", 0, 4, 0));
  return transformed(aggregated(forest, how, treeFeatures(node)), transform)
      .to(node.input(0).type());
}

} // namespace

Operators treeOperators() {
  return {
      {"TreeEnsemble", importEnsemble, kMachineLearning},
      {"TreeEnsembleClassifier", importClassifier, kMachineLearning,
       "The labels are integers. Of two classes that each have weights, the better wins, as "
       "specified."},
      {"TreeEnsembleRegressor", importRegressor, kMachineLearning,
       "As specified, a target that no leaf gives to still gets its base value."},
  };
}

} // namespace wherry::onnx_import
