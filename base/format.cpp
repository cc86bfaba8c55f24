#include "base/format.h"

#include "base/error.h"

#include <fmt/format.h>

namespace wherry {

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

std::string formatCount(int64_t count) { return format("{}", fmt::group_digits(count)); }

} // namespace wherry
