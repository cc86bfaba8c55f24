// How a Whisper model is to be prompted and decoded, which its folder says and its module carries.
#pragma once

#include "base/os/file.h"

#include <map>
#include <string>
#include <vector>

namespace wherry {

/// The model_type in its config.json.
constexpr const char* kWhisperType = "whisper";
/// The name of the module's attachment.
constexpr const char* kSpeechAttachment = "speech";

struct SpeechRules {
  /// Where the prompt has the language and the task, if the model knows any.
  static constexpr size_t kLanguageAt = 1, kTaskAt = 2;
  /// In the language's place, it means that the model is to be asked.
  static constexpr int32_t kNone = -1;

  int sampleRate = 16'000;
  std::vector<int32_t> prompt, stops;
  /// These are never chosen, and those never as a window's first.
  std::vector<int32_t> suppressed, suppressedFirst;
  /// By code, as in "en", and by name, as in "translate".
  std::map<std::string, int32_t> languages, tasks;
  /// Timestamps follow the one, and the other comes just before it.
  int32_t noTimestamps = kNone, noSpeech = kNone;
  /// After the prompt.
  int64_t mostTokens = 0;
  /// A window has no speech if `noSpeech` is likelier than the first, and the mean logarithm of the
  /// chances of its tokens is below the second.
  double noSpeechThreshold = 0.6, logProbabilityThreshold = -1;

  /// Of any name that languageCode() takes. Throws if the model has no such language.
  int32_t language(std::string_view name) const;
  bool isTimestamp(int32_t token) const { return noTimestamps != kNone && token > noTimestamps; }
};

/// "fr", from that, "French" or "<|fr|>".
std::string languageCode(std::string_view name);

/// The attachment: as JSON, the folder's generation_config.json, or else its config.json, with the
/// few other settings that decoding needs. It is empty unless `model` is a Whisper's folder.
std::string packSpeechRules(const Path& model);

/// What `transformers` makes of those settings.
SpeechRules parseSpeechRules(std::string_view packed);

} // namespace wherry
