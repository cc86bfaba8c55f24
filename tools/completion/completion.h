// Shell completion. The scripts in tools/completion/ know nothing of Wherry's arguments: they ask
// `wherry --complete WORD... CURRENT`, and offer files if it prints nothing.
#pragma once

#include <string>
#include <vector>

namespace wherry {

/// What may follow `flag`, where that is one of a few words and not a file or a number.
std::vector<std::string> valuesOf(const std::string& flag);

/// Prints the candidates that start with `current`, one a line.
void offer(const std::vector<std::string>& candidates, const std::string& current);

} // namespace wherry
