// What a Hexagon of some version is, in the words of a module's manifest.
#pragma once

#include "runtime/text.h"

namespace wherry::platform {

constexpr uint32_t kOldestHexagon = 66;

/// `version` is decimal: 73 for v73. A DSP runs the code of every version up to its own, and its
/// target is the newest preset among those.
inline void describeHexagon(uint32_t version, runtime::Text& features, runtime::Text& target) {
  constexpr struct {
    uint8_t number;
    bool hasPreset;
  } kVersions[] = {{66, true}, {67, false}, {68, true}, {69, true}, {71, false},
                   {73, true}, {75, true},  {79, true}, {81, false}};
  uint32_t preset = kOldestHexagon;
  features.addItem("hvx");
  for (auto [number, hasPreset] : kVersions)
    if (number <= version) {
      features.add(",v", number);
      preset = hasPreset ? number : preset;
    }
  target.add("hexagon-v", preset);
}

} // namespace wherry::platform
