#include "tools/table.h"

#include "base/error.h"

#include <fmt/format.h>

#include <algorithm>

namespace wherry {
namespace {

/// The columns that a terminal gives it, found from how much fmt pads it.
size_t widthOf(const std::string& text) {
  return 2 * text.size() - fmt::formatted_size("{:{}}", text, text.size());
}

} // namespace

void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells)
    cell = printable(cell);
  rows_.push_back(std::move(cells));
}

void Table::print() const {
  size_t indent = layout_.find_first_not_of(' ');
  std::vector<size_t> widths(layout_.size() - indent);
  for (const auto& row : rows_)
    for (size_t column = 0; column < row.size(); ++column)
      widths.at(column) = std::max(widths.at(column), widthOf(row[column]));
  for (const auto& row : rows_) {
    std::string line(indent, ' ');
    for (size_t column = 0; column < row.size(); ++column)
      line += format(fmt::runtime(layout_[indent + column] == '>' ? "{:>{}}  " : "{:<{}}  "),
                     row[column], widths[column]);
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

} // namespace wherry
