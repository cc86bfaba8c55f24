// The separator and the decimal mark are each decided once, for the whole file. So a comma is never
// a separator on one line and a decimal mark on another, and no cell is split or dropped.
#include "io/table.h"

#include "base/error.h"
#include "base/text.h"
#include "io/number.h"

#include <algorithm>
#include <optional>
#include <regex>
#include <utility>

namespace wherry {
namespace {

using Words = std::vector<std::string_view>;

constexpr size_t kMaxTableBytes = size_t{1} << 28;
constexpr const char* kWrite = "write one row a line, with a number in every cell";

struct Cell {
  std::string_view text;
  size_t line;
};

struct Grid {
  std::vector<Cell> cells;
  Dims dims;
  char separator = ',';
  bool wrapped = false;
  std::string doubt;
};

[[noreturn]] void failForEmptyCell(size_t line, size_t column) {
  throw Error(format("cell {} on line {} is empty", column, line),
              "fill it in, with nan if the value is missing");
}

bool isBlank(std::string_view line) {
  return line.find_first_not_of(" \t\u00a0,;\"") == line.npos || line.starts_with("# ");
}

/// A title or the columns' names, as opposed to a row that has a typing error or missing values.
bool isHeading(std::string_view line) {
  constexpr std::string_view kMissing[] = {"NA", "N/A", "n/a", "None", "null", "NULL"};
  static const std::regex amount(R"(^([-+.[{#?0-9]|([<>~$(]|€|£)+ ?-?[0-9]))");
  auto isValue = [&](std::string_view cell) {
    return isNumber(cell) || std::ranges::count(kMissing, cell) > 0 ||
           std::regex_search(cell.begin(), cell.begin() + std::min<size_t>(cell.size(), 40),
                             amount);
  };
  for (char separator : ";\t,")
    if (Words cells = splitCells(line, separator); separator && cells.size() > 1)
      return std::ranges::none_of(cells, isValue);
  Words words = splitCells(line, ' ');
  return !isValue(words[0]) && 2 * size_t(std::ranges::count_if(words, isValue)) <= words.size();
}

char separatorOf(std::span<const Cell> rows) {
  auto any = [&](auto holds) { return std::ranges::any_of(rows, holds, &Cell::text); };
  auto isOneNumber = [](std::string_view word) { return word.empty() || isNumber(word); };
  auto splitsAt = [&](char separator) {
    return any([&](std::string_view row) { return splitCells(row, separator).size() > 1; });
  };
  // "1,5 2,5" is two numbers, and "1, 5, 2, 5" is four.
  auto splitsIntoNumbers = [&](char separator) {
    return splitsAt(separator) && !any([&](std::string_view row) {
             return std::ranges::any_of(splitCells(row, separator), [&](std::string_view word) {
               return word.ends_with(',') || word.starts_with(',') ||
                      (word.find_first_of(", ") != word.npos && !isOneNumber(word));
             });
           });
  };
  if (splitsAt(';'))
    return ';';
  if (splitsIntoNumbers('\t'))
    return '\t';
  return splitsIntoNumbers(' ') || !splitsAt(',') ? ' ' : ',';
}

/// `lines` start with the first row, and `header` is the line before it.
Grid readRows(std::span<const Cell> lines, const std::optional<Cell>& header) {
  Grid grid{.separator = separatorOf(lines)};
  auto endsOpen = [&](const Cell& line) {
    return splitCells(line.text, grid.separator).back().empty();
  };
  // A program that prints "%f," leaves a separator after every row, if not after the last.
  bool trailing = endsOpen(lines[0]);
  if (trailing && lines.size() == 1)
    grid.doubt = format("line {} ends in a separator", lines[0].line);
  size_t width = 0;
  for (const Cell& line : lines) {
    Words cells = splitCells(line.text, grid.separator);
    if (trailing && cells.back().empty())
      cells.pop_back();
    if (auto empty = std::ranges::find(cells, ""); empty != cells.end())
      failForEmptyCell(line.line, empty - cells.begin() + 1);
    width = width ? width : cells.size();
    grid.wrapped = cells.size() < width && &line == &lines.back();
    if (cells.size() != width && !grid.wrapped)
      throw Error(format("line {} has {} cells, but line {} has {}", line.line, cells.size(),
                         lines[0].line, width),
                  kWrite);
    if (grid.wrapped)
      grid.doubt = format("line {} is shorter than the others", line.line);
    if (width == 1 && &line != &lines[0] && line.line != (&line - 1)->line + 1)
      grid.doubt = format("line {} is empty", line.line - 1);
    for (std::string_view cell : cells)
      grid.cells.push_back({cell, line.line});
  }
  Words names = splitCells(header ? header->text : "x", grid.separator);
  if (trailing && names.size() == width + 1 && !names.back().empty())
    failForEmptyCell(lines[0].line, width + 1);
  if (names.size() == width && names[0].empty())
    throw Error(format("the first column has no name on line {}, as an index of rows has none",
                       header->line),
                "save the table without it, as pandas does with index=False");
  bool numbered = lines.size() > 1 && width > 1 && grid.cells[width].text.find('.') != size_t(-1);
  for (size_t column = 0; numbered && column < width; ++column)
    numbered = grid.cells[column].text == std::to_string(column);
  if (numbered)
    grid.doubt = format("line {} may be a header that numbers the columns", lines[0].line);
  grid.dims =
      grid.wrapped ? Dims{1, std::ssize(grid.cells)} : Dims{std::ssize(lines), int64_t(width)};
  return grid;
}

/// Lists as C, JSON and NumPy write them. Several in a row are the rows of a table.
Grid readBrackets(std::span<const Cell> lines) {
  Grid grid;
  Dims open{0};
  std::optional<size_t> depthOfNumbers;
  bool afterItem = false;
  for (auto [text, line] : lines) {
    auto require = [line](bool holds) {
      if (!holds)
        throw Error(format("the lists differ in length or depth, on line {}", line),
                    "give every row as many numbers, and close each bracket once");
    };
    for (size_t at = 0; at < text.size(); ++at) {
      if (text[at] == '[' || text[at] == '{') {
        ++open.back();
        open.push_back(0);
        grid.dims.resize(std::max(grid.dims.size(), open.size()), -1);
        afterItem = false;
      } else if (text[at] == ']' || text[at] == '}') {
        int64_t& size = grid.dims[open.size() - 1];
        require(open.size() > 1 && (size < 0 || size == open.back()));
        size = open.back();
        open.pop_back();
        afterItem = true;
      } else if (text[at] == ',' || (text[at] == ';' && open.size() == 1)) {
        if (!std::exchange(afterItem, false))
          failForEmptyCell(line, open.back() + 1);
      } else if (text[at] != ' ' && text[at] != '\t' && text[at] != '"') {
        size_t end = std::min(text.find_first_of(" \t,\"[]{}", at), text.size());
        grid.cells.push_back({text.substr(at, end - at), line});
        require(depthOfNumbers.value_or(open.size()) == open.size());
        depthOfNumbers = open.size();
        ++open.back();
        afterItem = true;
        at = end - 1;
      }
    }
    require(line != lines.back().line ||
            (open.size() == 1 && depthOfNumbers.value_or(grid.dims.size()) == grid.dims.size()));
  }
  grid.dims[0] = open[0];
  return grid;
}

Grid readGrid(std::string_view text) {
  std::vector<Cell> rows;
  std::optional<Cell> header;
  size_t number = 0;
  for (std::string_view line : linesOf(text)) {
    ++number;
    // That is how a table of one column spells a missing value.
    if (trimmed(line) == R"("")")
      failForEmptyCell(number, 1);
    if (isBlank(line) || line.starts_with("sep="))
      continue;
    if (rows.empty() && isHeading(line))
      header = {line, number};
    else
      rows.push_back({line, number});
  }
  if (rows.empty())
    throw Error(header ? "it has a heading but no numbers" : "it is empty",
                "save the file again, or write [] for a tensor with no elements");
  std::string_view first = trimmed(rows[0].text);
  return first.starts_with('[') || first.starts_with('{') ? readBrackets(rows)
                                                          : readRows(rows, header);
}

/// The values with one decimal mark, and how many cells it could read.
struct Reading {
  Reading(const Grid& grid, DType type, char decimalMark) : values(type, grid.dims) {
    while (read < values.count() && storeNumber(grid.cells[read].text, decimalMark, values, read))
      ++read;
  }
  bool isWhole() const { return read == values.count(); }

  Tensor values;
  int64_t read = 0;
};

Tensor valuesOf(const Grid& grid, DType type) {
  Reading point(grid, type, '.');
  // Semicolons are what spreadsheets use where the decimal mark is a comma.
  bool mayBeComma = grid.separator == ';' || std::ranges::any_of(grid.cells, [](const Cell& cell) {
                      return cell.text.find(',') != cell.text.npos;
                    });
  Reading comma = mayBeComma ? Reading(grid, type, ',') : point;
  const Reading& best = comma.read > point.read ? comma : point;
  if (const Cell* cell = best.isWhole() ? nullptr : &grid.cells[best.read])
    throw Error(format("{}, on line {}, is not a value of {}", quote(cell->text.substr(0, 40)),
                       cell->line, nameOf(type)),
                "below any header keep only numbers, with one separator and one decimal mark");
  for (int64_t at = 0; point.isWhole() && comma.isWhole() && at < point.read; ++at)
    if (double a = point.values.getDouble(at), b = comma.values.getDouble(at); a < b || a > b)
      throw Error(format("{}, on line {}, is ambiguous: it may be {:g} or {:g}",
                         quote(grid.cells[at].text), grid.cells[at].line, a, b),
                  "save it with commas between cells, a decimal point and no thousands separator");
  return best.values;
}

} // namespace

Words splitCells(std::string_view line, char separator) {
  Words cells;
  bool quoted = false;
  for (size_t start = 0, at = 0; at <= line.size(); ++at) {
    char c = at < line.size() ? line[at] : '\0';
    quoted ^= c == '"';
    if (at < line.size() && (quoted || (c != separator && (separator != ' ' || c != '\t'))))
      continue;
    std::string_view cell = trimmed(line.substr(start, at - start));
    if (cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"'))
      cells.push_back(trimmed(cell.substr(1, cell.size() - 2)));
    else if (!cell.empty() || separator != ' ')
      cells.push_back(cell);
    start = at + 1;
  }
  return cells;
}

NumberTable decodeTable(std::string_view bytes, DType type) {
  if (bytes.size() > kMaxTableBytes)
    throw Error(format("it is larger than the {} MiB that a text may be", kMaxTableBytes >> 20),
                "give a .npy instead");
  std::string text = decodeText(bytes);
  Grid grid = readGrid(text);
  return {valuesOf(grid, type), grid.wrapped, grid.doubt};
}

} // namespace wherry
