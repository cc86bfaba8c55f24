// Whisper, from its Hugging Face folder.
//
// `encode` takes one window of samples, and replaces the states audio_key.N and audio_value.N, to
// which each layer of the decoder attends. `decode` takes one token, adds it to the states key.N
// and value.N, whose length is the position, and gives the logits of the next.
#pragma once

#include "compiler/import/pretrained/pretrained.h"
#include "io/settings.h"

namespace wherry::speech {

std::unique_ptr<Pretrained> openWhisper(const Path& folder, const Settings& config);

} // namespace wherry::speech
