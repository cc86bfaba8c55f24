// The right class of each sample in a data set, in the forms in which people keep that.
#pragma once

#include "base/os/file.h"

#include <string>
#include <vector>

namespace wherry {

class Truth {
public:
  /// `labels` is one of these, and `classes`, if it is not empty, a list of the classes' names.
  /// - `folder` itself, which has a sub-folder for each class
  /// - a list of the classes' names, which name such sub-folders
  /// - a table of files and their classes
  /// - a .npy or a text with a class for each sample, in the order of their names
  /// Throws unless each of `samples`, which are in `folder`, has a class.
  Truth(const Path& labels, const Path& classes, const Path& folder,
        const std::vector<Path>& samples);

  /// The position of each sample's class among a model's `count` scores.
  std::vector<size_t> positions(size_t count) const;

private:
  Path source_, listed_;
  std::vector<Path> samples_;
  std::vector<std::string> classOf_; ///< By sample: a name or a number, as it is written.
  std::vector<std::string> known_;   ///< Every class that `labels` speaks of.
  std::vector<std::string> names_;   ///< In the model's order, where the user has said that.
};

} // namespace wherry
