#include "session/transcribe.h"

#include "base/json.h"
#include "base/text.h"
#include "chat/pack/pack.h"
#include "driver/attachment.h"
#include "io/wav.h"
#include "session/speech/listener.h"

#include <wherry/chat.hpp>

#include <algorithm>

namespace wherry::session {
namespace {

constexpr const char* kGiveWhisper =
    "give the Hugging Face folder of one, or the module that `wherry compile` makes of that";

/// Calls `work`, and starts the message of any Error with `context`.
auto explaining(const std::string& context, ErrorKind kind, auto work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(kind, format("{}: {}", context, error.what()), error.hint());
  }
}

SpeechRules rulesOf(const Path& model) {
  std::string name = quote(model.string());
  bool compiled = isCompiled(model);
  std::string packed = compiled ? readAttachment(model, kSpeechAttachment) : "";
  return explaining("cannot transcribe with " + name,
                    compiled ? ErrorKind::Module : ErrorKind::Compile, [&] {
                      packed = compiled ? packed : packSpeechRules(model);
                      if (packed.empty())
                        throw Error("it is not a Whisper", kGiveWhisper);
                      return parseSpeechRules(packed);
                    });
}

/// With the prompt that `options` ask for.
SpeechRules steered(SpeechRules rules, const SpeechOptions& options) {
  if (rules.languages.empty()) {
    if (options.translate || (!options.language.empty() && languageCode(options.language) != "en"))
      throw Error("the model knows only English",
                  "use a multilingual one, without .en in its name");
    return rules;
  }
  if (!options.language.empty())
    rules.prompt[SpeechRules::kLanguageAt] = rules.language(options.language);
  if (options.translate && !rules.tasks.contains("translate"))
    throw Error("the model cannot translate", "use another, or do not ask it to");
  if (options.translate)
    rules.prompt[SpeechRules::kTaskAt] = rules.tasks["translate"];
  return rules;
}

} // namespace

/// The module on its device, and its vocabulary.
class Transcriber::Model {
public:
  explicit Model(const JobRequest& request)
      : job_(loadMethods(request)), vocabulary_(vocabularyOf(request)), tokenizer_(vocabulary_) {}

  SpeechModel methods() {
    const Shape& window = methodOf(job_.info, "encode").inputs.at(0).shape;
    methodOf(job_.info, "decode");
    auto encode = [this, length = window.at(0).constant()](std::span<const float> sound) {
      Tensor samples(DType::F32, {length});
      std::ranges::copy(sound, samples.data<float>());
      step("encode", samples, /*wanted=*/false);
      job_.device.rewind(job_.module, std::nullopt, 0, job_.run);
    };
    auto decode = [this](int64_t token) {
      Tensor logits =
          step("decode", Tensor::fromIntegers(DType::I32, {1}, {&token, 1}), true).at(0);
      return std::vector(logits.data<float>(), logits.data<float>() + logits.count());
    };
    return {static_cast<size_t>(window[0].constant()), encode, decode};
  }

  std::string textOf(std::span<const int32_t> tokens) const { return tokenizer_.decode(tokens); }

private:
  std::string vocabularyOf(const JobRequest& request) const {
    // Firmware carries no attachments.
    std::string bytes = job_.device.info().form != Form::Module
                            ? chat::pack(request.file).bytes
                            : readAttachment(job_.compiled ? job_.compiled->path : request.file,
                                             WHERRY_TEXT_ATTACHMENT);
    if (bytes.empty())
      throw Error(ErrorKind::Compile,
                  format("{} has no tokenizer.json", quote(request.file.string())),
                  "copy that of the Whisper that it was trained from into its folder");
    return bytes;
  }

  /// All of a method's inputs and outputs are state, but for the first of each.
  std::vector<Tensor> step(std::string_view name, const Tensor& input, bool wanted) {
    const ModuleInfo& method = methodOf(job_.info, name);
    job_.module.method = findMethod(job_.info, name);
    std::vector<std::optional<Tensor>> inputs(method.inputs.size());
    std::vector<bool> outputs(method.outputs.size());
    inputs.at(0) = input;
    outputs.at(0) = wanted;
    return job_.device.step(job_.module, inputs, outputs, job_.run);
  }

  Job job_;
  std::string vocabulary_;
  Tokenizer tokenizer_;
};

Transcriber::Transcriber(const TranscriberRequest& request)
    : request_(request), rules_(rulesOf(request.file)) {}

Transcriber::~Transcriber() = default;

void Transcriber::load() {
  if (!model_)
    model_ = std::make_unique<Model>(request_);
}

Transcript Transcriber::transcribe(const Path& sound, const SpeechOptions& options) {
  bool piped = sound == "-";
  FileContents file(piped ? "/dev/stdin" : sound);
  return transcribe(file.text(), piped ? "standard input" : quote(sound.string()), options);
}

Transcript Transcriber::transcribe(std::string_view wav, const std::string& name,
                                   const SpeechOptions& options) {
  SpeechRules rules = steered(rules_, options);
  std::vector<float> sound = explaining("cannot read " + name, ErrorKind::Input,
                                        [&] { return decodeWav(wav, rules.sampleRate); });
  load();
  // After a failure or an interruption the link may be in the middle of a message.
  std::unique_ptr<Model> model = std::move(model_);
  Heard heard = listen(model->methods(), rules, sound);
  model_ = std::move(model);

  Transcript transcript;
  for (const auto& [code, token] : rules.languages)
    if (token == heard.prompt[SpeechRules::kLanguageAt])
      transcript.language = code;
  for (Passage& passage : heard.passages) {
    double start = static_cast<double>(passage.start) / rules.sampleRate,
           end = static_cast<double>(passage.end) / rules.sampleRate;
    if (passage.cutShort)
      warn(format("the text from {:.1f} s to {:.1f} s reached the model's limit of {} tokens, so "
                  "its end may be missing",
                  start, end, rules.mostTokens));
    std::vector<int32_t> words = passage.tokens;
    std::erase_if(words, [&](int32_t token) { return rules.isTimestamp(token); });
    // Each window starts with its own space, in the scripts that have any.
    std::string text = model_->textOf(words);
    transcript.text += text;
    transcript.segments.push_back({start, end, std::string(trimmed(text)), passage.tokens});
  }
  transcript.text = std::string(trimmed(transcript.text));
  return transcript;
}

Options optionsOf(TranscriberRequest& request) { return deviceOptionsOf(request); }

Options optionsOf(SpeechOptions& speech) {
  Options options;
  options.add("--language CODE", speech.language, parse::text(),
              "The language that is spoken, as in fr or French; by default it is detected");
  options.add("--translate", speech.translate, parse::flag(), "Write English, whatever is spoken");
  return options;
}

Options optionsOf(TranscribeRequest& request) {
  Options options;
  options
      .add("-i,--input SOUND.wav", request.sound, parse::path(),
           "The recording, or - for standard input")
      .required = true;
  options.add(optionsOf(request.speech));
  options.add(deviceOptionsOf(request));
  return options;
}

Transcript transcribe(const TranscribeRequest& request) {
  return Transcriber(request).transcribe(request.sound, request.speech);
}

std::string toJson(const Transcript& transcript) {
  Json tokens = Json::array(), segments = Json::array();
  for (const Transcript::Segment& segment : transcript.segments) {
    for (int32_t token : segment.tokens)
      tokens.push_back(token);
    segments.push_back({{"start", segment.start},
                        {"end", segment.end},
                        {"text", segment.text},
                        {"tokens", segment.tokens}});
  }
  return toText({{"text", transcript.text},
                 {"tokens", tokens},
                 {"language", transcript.language.empty() ? Json() : Json(transcript.language)},
                 {"segments", segments}});
}

} // namespace wherry::session
