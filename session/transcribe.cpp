#include "session/transcribe.h"

#include "base/explain.h"
#include "base/json.h"
#include "base/text.h"
#include "chat/pack/pack.h"
#include "io/wav.h"
#include "session/speech/listener.h"

#include <wherry/chat.hpp>

#include <algorithm>

namespace wherry::session {
namespace {

constexpr const char* kGiveWhisper =
    "give the Hugging Face folder of one, or the module that `wherry compile` makes of that";

SpeechRules rulesOf(const Path& model) {
  bool compiled = isCompiled(model);
  std::string packed = compiled ? readAttachment(model, kSpeechAttachment) : "";
  auto parse = [&] {
    packed = compiled ? packed : packSpeechRules(model);
    if (packed.empty())
      throw Error("it is not a Whisper", kGiveWhisper);
    return parseSpeechRules(packed);
  };
  return explaining("cannot transcribe with " + quote(model.string()), parse,
                    compiled ? ErrorKind::Module : ErrorKind::Compile);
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

SpeechModel methodsOf(DeviceModel& model) {
  int64_t window = methodOf(model.job().info, "encode").inputs.at(0).shape.at(0).constant();
  auto encode = [&model, window](std::span<const float> sound) {
    Tensor samples(DType::F32, {window});
    std::ranges::copy(sound, samples.data<float>());
    model.call("encode", {"samples", samples}, /*wantsLogits=*/false);
    model.rewind(0);
  };
  auto decode = [&model](int32_t token) {
    Tensor logits = model.feed({&token, 1}, /*wantsLogits=*/true);
    return std::vector(logits.data<float>(), logits.data<float>() + logits.count());
  };
  return {static_cast<size_t>(window), encode, decode};
}

} // namespace

Transcriber::Transcriber(const TranscriberRequest& request)
    : request_(request), rules_(rulesOf(request.file)) {}

void Transcriber::load() {
  if (model_)
    return;
  if (!isCompiled(request_.file) && !chat::hasTokenizer(request_.file))
    throw Error(ErrorKind::Compile,
                format("{} has no tokenizer.json", quote(request_.file.string())),
                "copy that of the Whisper that it was trained from into its folder");
  auto model = std::make_unique<DeviceModel>(request_);
  vocabulary_ = model->text();
  model_ = std::move(model);
}

Transcript Transcriber::transcribe(const Path& sound, const SpeechOptions& options) {
  bool piped = sound == "-";
  FileContents file(piped ? "/dev/stdin" : sound);
  return transcribe(file.text(), piped ? "standard input" : quote(sound.string()), options);
}

Transcript Transcriber::transcribe(std::string_view wav, const std::string& name,
                                   const SpeechOptions& options) {
  SpeechRules rules = steered(rules_, options);
  std::vector<float> sound = explaining(
      "cannot read " + name, [&] { return decodeWav(wav, rules.sampleRate); }, ErrorKind::Input);
  load();
  // After a failure or an interruption the link may be in the middle of a message.
  std::unique_ptr<DeviceModel> model = std::move(model_);
  Heard heard = listen(methodsOf(*model), rules, sound);
  model_ = std::move(model);

  Transcript transcript;
  Tokenizer tokenizer(vocabulary_);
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
    std::string text = tokenizer.decode(words);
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
