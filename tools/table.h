// Results for people to read, in aligned columns.
#pragma once

#include "base/format.h"

#include <string>
#include <vector>

namespace wherry {

class Table {
public:
  /// `layout` is any indent, then '<' or '>' for each column, by the side that it keeps to.
  explicit Table(std::string layout) : layout_(std::move(layout)) {}
  Table(std::string layout, std::vector<std::string> headings)
      : layout_(std::move(layout)), rows_{std::move(headings)} {}

  void add(std::vector<std::string> cells);
  void print() const;

private:
  std::string layout_;
  std::vector<std::vector<std::string>> rows_;
};

} // namespace wherry
