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

} // namespace wherry
