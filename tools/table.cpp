#include "tools/table.h"

#include "base/error.h"

#include <algorithm>

namespace wherry {
namespace {

size_t widthOf(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char c) { return (c & 0xc0) != 0x80; });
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
    for (size_t column = 0; column < row.size(); ++column) {
      std::string gap(widths[column] - widthOf(row[column]), ' ');
      line += (layout_[indent + column] == '>' ? gap + row[column] : row[column] + gap) + "  ";
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string printable(std::string_view text) {
  std::string quoted = quote(text);
  return quoted.substr(1, quoted.size() - 2);
}

std::string formatElement(const Tensor& tensor, int64_t at) {
  if (isFloat(tensor.type()))
    return format("{:.6g}", tensor.getDouble(at));
  int64_t value = tensor.getInteger(at);
  return tensor.type() == DType::U64 ? std::to_string(uint64_t(value)) : std::to_string(value);
}

std::string formatBytes(int64_t bytes) {
  if (bytes < 1 << 10)
    return format("{} B", bytes);
  if (bytes < 1 << 20)
    return format("{:.1f} KiB", bytes / 0x1p10);
  return format("{:.1f} MiB", bytes / 0x1p20);
}

std::string formatCount(int64_t count) {
  std::string text = std::to_string(count);
  for (int at = static_cast<int>(text.size()) - 3; at > (count < 0); at -= 3)
    text.insert(at, ",");
  return text;
}

} // namespace wherry
