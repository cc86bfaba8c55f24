// --input NAME=u8,...: the conversion of a camera's frames.
#pragma once

#include "base/options/compile.h"

namespace wherry {

/// Where --input also names files, this tells the two apart.
bool isCameraFlag(const std::string& word);

std::map<std::string, Camera> parseCameras(const std::vector<std::string>& words);

} // namespace wherry
