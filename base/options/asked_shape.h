// What --shape asks of one input: 1x3x224x224, or with free sizes nx3x?x?, or int64:1xseq.
#pragma once

#include "base/module/module_info.h"
#include "base/options/option.h"

#include <variant>

namespace wherry {

struct AskedShape {
  /// A size, or the name of a free one, which may be empty.
  using Dimension = std::variant<int64_t, std::string>;

  std::vector<Dimension> sizes;
  /// For the input of a cut, whose type the model may not state.
  std::optional<DType> type;

  /// As --shape takes it.
  std::string text() const;
  /// Throws if another type is asked for than `input` has.
  void requireTypeOf(const TensorInfo& input) const;
};

/// ImportOptions::shapes holds plain sizes as they are. Only these two know how it holds the rest.
Dims packShape(const AskedShape& shape);
AskedShape unpackShape(const Dims& packed);

/// Throws a UsageError if it is no shape.
AskedShape parseShape(const Argument& argument);

} // namespace wherry
