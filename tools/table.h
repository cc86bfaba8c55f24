// Results for people to read: aligned columns, and quantities in familiar units.
#pragma once

#include "base/tensor.h"

#include <string>
#include <vector>

namespace wherry {

class Table {
public:
  /// `layout` is any indent, then '<' or '>' for each column, by the side that it keeps to.
  explicit Table(std::string layout) : layout_(std::move(layout)) {}

  void add(std::vector<std::string> cells);
  void print() const;

private:
  std::string layout_;
  std::vector<std::vector<std::string>> rows_;
};

/// A user's text with its control characters escaped, so that it cannot drive the terminal.
std::string printable(std::string_view text);

/// An integer in full, and a float to six digits.
std::string formatElement(const Tensor& tensor, int64_t at);
/// "812 B", "44.6 MiB"
std::string formatBytes(int64_t bytes);
/// "1,814,073,344"
std::string formatCount(int64_t count);

} // namespace wherry
