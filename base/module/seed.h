// A model that draws random numbers has one more state, its seed: an int64 [1], which is the key of
// a counter-based generator, and which each run replaces.
#pragma once

#include <string_view>

namespace wherry {

/// The state's two ends, which tieStates() ties unasked. Its first value is 0 if the model leaves
/// the choice to whoever runs it, and 1 if the model asks for the same numbers every time.
constexpr std::string_view kSeedInput = "state_in/random_seed",
                           kSeedOutput = "state_out/random_seed";

} // namespace wherry
