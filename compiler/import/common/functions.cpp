#include "compiler/import/common/functions.h"

#include <algorithm>
#include <set>

namespace wherry {

std::vector<std::string> functionsOf(const ImportOptions& options) {
  std::set<std::string> symbols;
  for (const auto& [name, function] : options.functions)
    symbols.insert(function.symbol);
  return {symbols.begin(), symbols.end()};
}

int64_t numberOf(const Function& function, const ImportOptions& options) {
  std::vector<std::string> symbols = functionsOf(options);
  return std::ranges::find(symbols, function.symbol) - symbols.begin();
}

} // namespace wherry
