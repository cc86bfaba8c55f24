// Any bytes are either refused, or numbers that are read again from a plain list of them.
#include "base/error.h"
#include "io/table.h"

#include <cmath>

using namespace wherry;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  DType type = size % 2 ? DType::F32 : DType::I16;
  std::vector<double> read;
  try {
    read = decodeTable({data, size}, type).numbers.toDoubles();
  } catch (const Error&) {
    return 0;
  }
  std::string list = "[";
  for (double value : read)
    list += format("{},", value);
  std::vector<double> again = decodeTable(list + "]", type).numbers.toDoubles();
  for (size_t at = 0; at < read.size(); ++at)
    if (again.at(at) != read[at] && !std::isnan(read[at]))
      std::abort();
  return 0;
}
