#include "compiler/import/language/matrices.h"

#include "compiler/reference/evaluate.h"

#include <cmath>
#include <numbers>

namespace wherry::language {
namespace {

constexpr int kRehearsedTokens = 32;
/// A feature of each of them.
using OfTokens = float __attribute__((vector_size(kRehearsedTokens * sizeof(float)), aligned(16)));
struct Feature {
  OfTokens values;
};

/// So few tokens may miss an input that others would use, so each is given this share of the
/// median.
constexpr float kDoubt = 0.3F;
/// A column that grew more would only set its block's scale, at the cost of its neighbours.
constexpr float kLargestGain = 3;

/// The builder leaves the few results that are much larger than their operands unfolded.
Tensor valueOf(Value x) {
  if (auto known = graph::constantOf(x))
    return *known;
  Operation* op = x.getDefiningOp();
  return reference::evaluate(op, llvm::map_to_vector(op->getOperands(), valueOf));
}

/// Relative to the median. Empty if the rehearsal overflowed, or saw mostly zeros.
std::vector<float> importanceOf(std::vector<float> squares) {
  if (!llvm::all_of(squares, [](float x) { return std::isfinite(x); }))
    return {};
  std::vector<float> sorted = squares;
  std::ranges::nth_element(sorted, sorted.begin() + std::ssize(sorted) / 2);
  float median = sorted[sorted.size() / 2];
  if (median == 0)
    return {};
  for (float& square : squares)
    square = (square / median + kDoubt) / (1 + kDoubt);
  return squares;
}

} // namespace

// ---- As they are stored

Expr Matrices::embed(const Expr& tokens) {
  const auto& table = weights_.matrix(d_.names.embedding + ".weight", d_.vocabulary, d_.width);
  return {tokens.g(), tokens.g().scaledRows(tokens, table)};
}

Expr Matrices::multiply(const Expr& x, const std::string& name, int64_t width) {
  const auto& matrix = weights_.matrix(name + ".weight", width, x.size(-1).constant());
  return {x.g(), x.g().scaledMatmul(x, matrix, /*roundsLeft=*/true)};
}

// ---- The rehearsal

Step Rehearsal::start(graph::Builder& g) const {
  // Vocabularies list common tokens first, so ids that are spread evenly over their logarithms are
  // about as common as in a text. The first few are seldom words. Golden steps scatter the rest.
  double last = static_cast<double>(d_.vocabulary), first = std::min(32.0, std::sqrt(last));
  Tensor tokens(DType::I32, {kRehearsedTokens});
  for (int at = 0; at < kRehearsedTokens; ++at) {
    double share = std::fmod(0.5 + at * std::numbers::phi, 1);
    tokens.setDouble(at, std::min(first * std::pow(last / first, share), last - 1));
  }
  Expr empty(g, g.constant(Tensor(DType::F16, {1, d_.keyHeads, 0, d_.headWidth})));
  return {.tokens = Expr(g, g.constant(tokens)),
          .cache = Exprs(2 * d_.windows.size(), empty),
          .past = 0,
          .context = std::min(d_.context, d_.rotary.shortContext),
          .scoresEveryToken = true};
}

Expr Rehearsal::embed(const Expr& tokens) {
  RowReader read = weights_.floatRows(d_.names.embedding + ".weight", d_.vocabulary, d_.width);
  Tensor rows(DType::F32, {kRehearsedTokens, d_.width});
  for (auto [at, token] : llvm::enumerate(valueOf(tokens).toIntegers()))
    read(token, rows.data<float>() + at * d_.width);
  return {tokens.g(), tokens.g().constant(rows)};
}

void Rehearsal::observe(const Expr& x, const std::string& name) {
  Tensor given = valueOf(x);
  std::vector<float>& squares = found[name];
  squares.resize(given.dims()[1]);
  for (const float* from = given.data<float>(); from != given.data<float>() + given.count();)
    for (float& square : squares) {
      square += *from * *from / kRehearsedTokens;
      ++from;
    }
}

Expr Rehearsal::multiply(const Expr& x, const std::string& name, int64_t width) {
  Tensor given = valueOf(x), result(DType::F32, {kRehearsedTokens, width});
  int64_t depth = given.dims()[1];
  RowReader read = weights_.floatRows(name + ".weight", width, depth);
  observe(x, name);
  std::vector<Feature> features(depth);
  for (int token = 0; token < kRehearsedTokens; ++token)
    for (int64_t at = 0; at < depth; ++at)
      features[at].values[token] = given.data<float>()[token * depth + at];
  std::vector<float> row(depth);
  for (int64_t column = 0; column < width; ++column) {
    read(column, row.data());
    OfTokens sums{};
    for (int64_t at = 0; at < depth; ++at)
      sums += features[at].values * row[at];
    for (int token = 0; token < kRehearsedTokens; ++token)
      result.data<float>()[token * width + column] = sums[token];
  }
  return {x.g(), x.g().constant(result)};
}

// ---- Rounded

/// More bits go where few weights do much: to the head, to keys and values that several heads of
/// queries share, and to what the first and last layers add to the residual stream.
int RoundedMatrices::bitsOf(const std::string& name) const {
  const Names& names = d_.names;
  if (name == names.head)
    return std::max(bits_, kLeastBitsOfAHead);
  if (d_.keyHeads < d_.heads && (name.ends_with(names.key) || name.ends_with(names.value)))
    return std::max(bits_, 6);
  size_t layers = d_.windows.size();
  for (size_t outer = 0; outer < layers / 7; ++outer)
    for (size_t layer : {outer, layers - 1 - outer})
      if (name == format("{}{}.{}", names.layer, layer, names.down))
        return std::max(bits_, 5);
  return bits_;
}

/// A column whose input is large is made larger, and its input smaller, so that it is rounded more
/// finely (as in AWQ). The fourth root shares the error evenly between it and its neighbours.
Rounding RoundedMatrices::roundingOf(const std::string& name) const {
  Rounding rounding{.bits = bitsOf(name)};
  if (auto found = inputs_.find(name); found != inputs_.end())
    rounding.importance = importanceOf(found->second);
  // The head's busiest columns are its largest already, and after attention the division would be
  // a kernel of its own, for no gain.
  if (name == d_.names.head || name.ends_with(d_.names.output))
    return rounding;
  for (float& importance : rounding.importance) {
    float gain = std::min(std::sqrt(std::sqrt(importance)), kLargestGain);
    rounding.gains.push_back(gain);
    importance /= gain * gain;
  }
  return rounding;
}

Expr RoundedMatrices::embed(const Expr& tokens) {
  const std::string& name = d_.names.embedding;
  const auto& table = weights_.rounded(name + ".weight", d_.vocabulary, d_.width, roundingOf(name));
  return {tokens.g(), tokens.g().scaledRows(tokens, table)};
}

Expr RoundedMatrices::multiply(const Expr& x, const std::string& name, int64_t width) {
  graph::Builder& g = x.g();
  int64_t depth = x.size(-1).constant();
  Rounding rounding = roundingOf(name);
  Expr& left = divided_[x];
  if (!left && !rounding.gains.empty()) {
    Tensor inverses(DType::F32, {depth});
    std::ranges::transform(rounding.gains, inverses.data<float>(), [](float a) { return 1 / a; });
    left = x * g.constant(inverses);
  }
  const auto& matrix = weights_.rounded(name + ".weight", width, depth, rounding);
  return {g, g.scaledMatmul(rounding.gains.empty() ? x : left, matrix, /*roundsLeft=*/true)};
}

} // namespace wherry::language
