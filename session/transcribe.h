// `transcribe`: a recording becomes text, through a Whisper on any device.
#pragma once

#include "io/speech_rules.h"
#include "session/device_model.h"

namespace wherry::session {

/// The model and the device.
struct TranscriberRequest : JobRequest {};

/// What may change from one recording to the next.
struct SpeechOptions {
  /// A code or an English name. Empty means the model's own, which is usually to detect it.
  std::string language;
  bool translate = false;
};

struct TranscribeRequest : TranscriberRequest {
  Path sound;
  SpeechOptions speech;
};

struct Transcript {
  struct Segment {
    double start, end; ///< In seconds.
    std::string text;
    std::vector<int32_t> tokens;
  };

  std::string text;
  /// A code. Empty if the model knows only one, or if it was to be detected and nothing is said.
  std::string language;
  /// One for each window that has speech.
  std::vector<Segment> segments;
};

Options optionsOf(TranscriberRequest& request);
Options optionsOf(SpeechOptions& speech);
Options optionsOf(TranscribeRequest& request);
Transcript transcribe(const TranscribeRequest& request);
std::string toJson(const Transcript& transcript);

/// A model that stays on its device from one recording to the next. One thread uses it at a time.
class Transcriber {
public:
  /// Only reads the model's settings, so that a wrong recording costs no compile.
  explicit Transcriber(const TranscriberRequest& request);

  /// Compiles and loads the model, unless it is loaded. A run that fails unloads it.
  void load();
  Transcript transcribe(const Path& sound, const SpeechOptions& options);
  /// Of a WAV file's contents, which errors call `name`.
  Transcript transcribe(std::string_view wav, const std::string& name,
                        const SpeechOptions& options);

private:
  TranscriberRequest request_;
  SpeechRules rules_;
  std::unique_ptr<DeviceModel> model_;
  std::string vocabulary_; ///< Its packed tokenizer.
};

} // namespace wherry::session
