// The flags of every subcommand that may read pictures.
#pragma once

#include "io/picture.h"
#include "tools/command_line.h"

namespace wherry {

class PictureFlags {
public:
  /// --mean, --std, --resize and --bgr.
  void declare(CommandLine& line);
  PictureOptions options() const;

private:
  std::string mean_, deviation_, resize_;
  bool bgr_ = false;
};

/// Figures meant for pixels of 0 to 255 would give a wrong answer without a word, so this throws.
void requireUnitScale(const std::vector<double>& mean, const std::vector<double>& deviation,
                      std::string_view meanFlag, std::string_view deviationFlag);

} // namespace wherry
