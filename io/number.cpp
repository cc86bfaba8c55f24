#include "io/number.h"

#include <charconv>
#include <cmath>
#include <optional>
#include <regex>

namespace wherry {
namespace {

/// The regular expressions below recurse once for each character.
constexpr size_t kLongestNumber = 400;

template <typename Number>
std::optional<Number> parse(std::string_view word) {
  Number value{};
  auto [end, problem] = std::from_chars(word.data(), word.data() + word.size(), value);
  return problem == std::errc() && end == word.data() + word.size() ? std::optional(value)
                                                                    : std::nullopt;
}

/// As C writes it, or empty if its thousands are not in threes.
std::string plainSpelling(std::string_view text, char decimalMark) {
  constexpr std::string_view kMinusSign = "\u2212";
  static const std::regex separator("[,. ']|\u00a0|\u202f|\u2019");
  static const std::regex grouped("-?[1-9][0-9]{0,2}(_[0-9]{3})+");
  text.remove_prefix(text.starts_with('+') && !text.starts_with("+-"));
  std::string plain(text);
  if (text.starts_with(kMinusSign))
    plain.replace(0, kMinusSign.size(), "-");
  size_t mark = plain.find(decimalMark);
  std::string whole = plain.substr(0, mark);
  if (whole.find_first_of(",. '\xc2\xe2") != whole.npos) {
    whole = whole.size() > kLongestNumber ? "" : std::regex_replace(whole, separator, "_");
    if (!std::regex_match(whole, grouped))
      return "";
    std::erase(whole, '_');
  }
  return mark == plain.npos ? whole : whole + "." + plain.substr(mark + 1);
}

} // namespace

bool storeNumber(std::string_view text, char decimalMark, Tensor& tensor, int64_t at) {
  std::string plain = plainSpelling(text, decimalMark);
  if (auto whole = parse<int64_t>(plain); whole && !isFloat(tensor.type())) {
    tensor.setInteger(at, *whole);
    return tensor.getInteger(at) == *whole && (*whole >= 0 || isSignedInteger(tensor.type()));
  }
  std::optional<double> real = parse<double>(plain);
  if (!real)
    return false;
  tensor.setDouble(at, *real);
  // NumPy writes integers as 3.000e+00, which is exact only as far as a double is.
  return isFloat(tensor.type()) ? std::isfinite(tensor.getDouble(at)) == std::isfinite(*real)
                                : tensor.getDouble(at) == *real && std::fabs(*real) < 0x1p53;
}

bool isNumber(std::string_view text) {
  return parse<double>(plainSpelling(text, '.')) || parse<double>(plainSpelling(text, ','));
}

} // namespace wherry
