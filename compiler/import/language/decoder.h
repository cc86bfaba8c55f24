// Language models that come as weights and settings.
#pragma once

#include "compiler/import/pretrained/pretrained.h"
#include "io/settings.h"

namespace wherry::language {

std::unique_ptr<Pretrained> openGguf(const FileContents& file);
/// A Hugging Face folder, whose config.json is `config`.
std::unique_ptr<Pretrained> openFolder(const Path& folder, const Settings& config);

} // namespace wherry::language
