// An integer that may be known only at run time: a dimension, a stride, an offset, a byte count.
//
// A Size is a polynomial in a canonical form, so two that are equal by algebra compare equal, and
// `batch * seq * 768 / batch` is `768 * seq`. Its variables are symbols (the model's free
// dimensions) and the operations that a polynomial cannot express: floor division, min and max.
//
// A late symbol stands for a size that depends on data, and gets its value while the model runs.
#pragma once

#include "base/tensor.h"

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace wherry {

/// The values of symbols, by name.
using Bindings = std::map<std::string, int64_t, std::less<>>;

/// A closed interval. An end at the limit of int64_t means that there is no bound on that side.
struct Range {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
};

/// No run-time dimension may be larger.
constexpr int64_t kMaxSymbolValue = INT32_MAX;

class Size {
public:
  struct Atom;
  /// `coefficient` times the product of `atoms`, which are sorted and never none.
  struct Term {
    int64_t coefficient;
    std::vector<std::shared_ptr<const Atom>> atoms;
  };

  Size(int64_t value = 0) : constant_(value) {}

  /// `name` is made of letters, digits and underscores, and does not start with a digit.
  static Size symbol(std::string name, Range range = {0, kMaxSymbolValue});

  static Size lateSymbol(int64_t number, Range range);

  /// Reads what text() writes.
  static Size parse(std::string_view text);

  bool isConstant() const { return !terms_; }
  /// The value of a constant; of any other size, the constant term.
  int64_t constant() const { return constant_; }
  std::span<const Term> terms() const;
  /// The symbol that this is, if it is one alone.
  const Atom* asSymbol() const;

  /// Calls `visit` with each mention of a symbol.
  void forEachSymbol(const std::function<void(const Atom&)>& visit) const;
  /// Whether it mentions a late symbol.
  bool isLate() const;

  Range range() const;
  /// Whether that is so for every value of the symbols. False means "cannot tell".
  bool isAtLeast(const Size& other) const;

  /// Throws if a symbol has no value.
  int64_t evaluate(const Bindings& bindings) const;
  /// A typical value, for cost models: the size itself if it is constant.
  int64_t estimate() const;
  /// This with each symbol replaced by what `replace` makes of it.
  Size substitute(const std::function<Size(const Atom&)>& replace) const;

  /// "2*seq + 1"; with `ranges`, a bounded symbol is written "seq{1..512}".
  std::string text(bool ranges = true) const;

  friend bool operator==(const Size& a, const Size& b);
  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b) { return a + b * -1; }
  friend Size operator-(const Size& a) { return a * -1; }
  Size& operator+=(const Size& other) { return *this = *this + other; }
  Size& operator*=(const Size& other) { return *this = *this * other; }

  /// Rounds towards minus infinity. The divisor is not negative, and dividing by 0 gives 0.
  friend Size floorDiv(const Size& a, const Size& b);
  friend Size min(const Size& a, const Size& b);
  friend Size max(const Size& a, const Size& b);
  /// The quotient, if algebra shows that there is no remainder.
  friend std::optional<Size> exactDiv(const Size& a, const Size& b);

private:
  static Size fromTerms(int64_t constant, std::vector<Term> terms);
  static Size fromAtom(Atom atom);

  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

struct Size::Atom {
  enum Kind { Symbol, FloorDiv, Min, Max } kind;
  std::string name; ///< A symbol's name; for the others their text. Atoms are ordered by it.
  Range range;
  Size left, right;

  /// The number of a late symbol. Their names alone start with two underscores.
  std::optional<int64_t> lateNumber() const;
};

Size floorDiv(const Size& a, const Size& b);
Size min(const Size& a, const Size& b);
Size max(const Size& a, const Size& b);
std::optional<Size> exactDiv(const Size& a, const Size& b);
inline Size ceilDiv(const Size& a, const Size& b) { return floorDiv(a + b - 1, b); }
inline Size roundUp(const Size& a, const Size& b) { return ceilDiv(a, b) * b; }
constexpr int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t roundUp(int64_t a, int64_t b) { return ceilDiv(a, b) * b; }

using Shape = std::vector<Size>;

Size product(std::span<const Size> sizes);
bool isStatic(std::span<const Size> sizes);
bool isLate(std::span<const Size> sizes);
Dims evaluate(std::span<const Size> sizes, const Bindings& bindings = {});

/// "[batch, 3, 224, 224]", with "?" for a late size.
std::string toString(const Shape& shape);

} // namespace wherry
