#include "base/error.h"

namespace wherry {

std::string Error::report() const {
  std::string text = format("error: {}\n", what());
  if (!hint_.empty())
    text += format("hint: {}\n", hint_);
  return text;
}

std::string quote(std::string_view text) {
  std::string quoted = "'";
  for (unsigned char c : text) {
    if (c < 0x20 || c == 0x7f)
      quoted += format("\\x{:02x}", c);
    else
      quoted += static_cast<char>(c);
  }
  return quoted + "'";
}

} // namespace wherry
