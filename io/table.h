// Numbers in a text file: a spreadsheet's table, a list in brackets, or a board's printout.
#pragma once

#include "base/tensor.h"

#include <string_view>

namespace wherry {

struct NumberTable {
  /// [rows, columns], or a size for each level of brackets. Rows that are a list wrapped at some
  /// width, with a shorter one last, are [1, count].
  Tensor numbers;
  bool wrapped = false;
  /// What may be either mere spelling or a missing value, which only the count of numbers can tell:
  /// "line 3 ends in a separator". Empty if there is nothing of the kind.
  std::string doubt;
};

/// One line's cells, without their quotes. A space as the separator stands for any run of blanks.
std::vector<std::string_view> splitCells(std::string_view line, char separator);

/// Refuses what could be read in two ways. Errors give the cause, and name no file.
NumberTable decodeTable(std::string_view bytes, DType type);

} // namespace wherry
