// From the shapes that a model declares, and --shape and --dim, to the shapes that are compiled.
#pragma once

#include "base/options/import.h"

#include <variant>

namespace wherry {

struct DeclaredInput {
  /// A size, or the name of a free dimension, which may be empty.
  using Dimension = std::variant<int64_t, std::string>;

  std::string name;
  /// Nothing if not even the rank is declared.
  std::optional<std::vector<Dimension>> shape;
};

/// Each size is a constant or one symbol. Throws if an option names nothing, or contradicts the
/// model.
std::vector<Shape> resolveInputShapes(const std::vector<DeclaredInput>& inputs,
                                      const ImportOptions& options);

} // namespace wherry
