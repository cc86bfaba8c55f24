// What a model's file says of itself, which is known whether or not the model compiles.
#pragma once

#include "base/error.h"

#include <optional>
#include <variant>
#include <vector>

namespace wherry {

struct Outline {
  struct Port {
    /// A size, or the name of a free one, which may be empty.
    using Dimension = std::variant<int64_t, std::string>;

    std::string name;
    std::string type; ///< "float32", or one that no module has: "string", "sequence(int64)".
    std::optional<std::vector<Dimension>> shape;
    /// The keys of an output that is a list of maps. A module gives a column for each.
    std::vector<std::string> keys;
  };

  struct Operator {
    std::string name, domain;
    int64_t count = 0; ///< Of nodes, those in subgraphs and functions included.
    bool supported = false;
  };

  std::vector<Port> inputs, outputs;
  std::vector<Operator> operators;
  std::string producer;
};

/// With the `refusal` of the model, if there is one.
std::string toJson(const Outline& outline, const Error* refusal = nullptr);
Outline outlineFromJson(std::string_view text);

} // namespace wherry
