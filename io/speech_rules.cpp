#include "io/speech_rules.h"

#include "base/error.h"
#include "io/json_file.h"

#include <fmt/format.h>

namespace wherry {
namespace {

using nlohmann::json;

constexpr size_t kLongestSettings = 4 << 20;
constexpr int kLowestRate = 4000, kHighestRate = 48'000;
constexpr const char* kRestore = "restore the files that came with the model";

/// A fine-tuned model's settings usually give its language by name.
constexpr std::string_view kLanguageNames =
    ",afrikaans=af,albanian=sq,amharic=am,arabic=ar,armenian=hy,assamese=as,azerbaijani=az"
    ",bashkir=ba,basque=eu,belarusian=be,bengali=bn,bosnian=bs,breton=br,bulgarian=bg,burmese=my"
    ",cantonese=yue,castilian=es,catalan=ca,chinese=zh,croatian=hr,czech=cs,danish=da,dutch=nl"
    ",english=en,estonian=et,faroese=fo,finnish=fi,flemish=nl,french=fr,galician=gl,georgian=ka"
    ",german=de,greek=el,gujarati=gu,haitian=ht,haitian creole=ht,hausa=ha,hawaiian=haw,hebrew=he"
    ",hindi=hi,hungarian=hu,icelandic=is,indonesian=id,italian=it,japanese=ja,javanese=jw"
    ",kannada=kn,kazakh=kk,khmer=km,korean=ko,lao=lo,latin=la,latvian=lv,letzeburgesch=lb"
    ",lingala=ln,lithuanian=lt,luxembourgish=lb,macedonian=mk,malagasy=mg,malay=ms,malayalam=ml"
    ",maltese=mt,mandarin=zh,maori=mi,marathi=mr,moldavian=ro,moldovan=ro,mongolian=mn,myanmar=my"
    ",nepali=ne,norwegian=no,nynorsk=nn,occitan=oc,panjabi=pa,pashto=ps,persian=fa,polish=pl"
    ",portuguese=pt,punjabi=pa,pushto=ps,romanian=ro,russian=ru,sanskrit=sa,serbian=sr,shona=sn"
    ",sindhi=sd,sinhala=si,sinhalese=si,slovak=sk,slovenian=sl,somali=so,spanish=es,sundanese=su"
    ",swahili=sw,swedish=sv,tagalog=tl,tajik=tg,tamil=ta,tatar=tt,telugu=te,thai=th,tibetan=bo"
    ",turkish=tr,turkmen=tk,ukrainian=uk,urdu=ur,uzbek=uz,valencian=ca,vietnamese=vi,welsh=cy"
    ",yiddish=yi,yoruba=yo,";

std::string withoutBrackets(std::string_view name) {
  bool has = name.size() >= 4 && name.starts_with("<|") && name.ends_with("|>");
  return std::string(has ? name.substr(2, name.size() - 4) : name);
}

json readObject(const Path& file) {
  std::string name = file.filename().string();
  json object = parseJson(FileContents(file).text(), kLongestSettings, name);
  if (!object.is_object())
    throw Error(format("{} holds no object", name), kRestore);
  return object;
}

/// Checks what it reads. A null counts as missing.
class Reader {
public:
  explicit Reader(std::string_view packed)
      : all_(parseJson(packed, 2 * kLongestSettings, "the model's rules of decoding")),
        vocabulary_(integer("vocab_size", 1, INT32_MAX)) {}

  bool has(const char* key) const { return !at(key).is_null(); }

  template <typename Kind>
  Kind get(const char* key, const Kind& fallback) const {
    try {
      return has(key) ? at(key).get<Kind>() : fallback;
    } catch (const json::exception&) {
      fail(key);
    }
  }

  int32_t integer(const char* key, int32_t low, int32_t high) const {
    return checked(at(key), key, low, high);
  }
  int32_t token(const char* key) const { return tokenOf(at(key), key); }

  /// Any past the vocabulary could not be chosen anyway.
  std::vector<int32_t> tokens(const char* key) const {
    std::vector<int32_t> tokens;
    for (const json& item : at(key))
      if (int32_t token = checked(item, key, 0, INT32_MAX); token < vocabulary_)
        tokens.push_back(token);
    return tokens;
  }

  std::map<std::string, int32_t> namedTokens(const char* key) const {
    std::map<std::string, int32_t> tokens;
    for (const auto& [name, token] : get(key, json::object_t()))
      tokens[withoutBrackets(name)] = tokenOf(token, key);
    return tokens;
  }

  /// Each is a pair of a position and a token. The language's alone may be null.
  std::vector<int32_t> forcedTokens(const char* key) const {
    std::vector<int32_t> tokens;
    for (const json& pair : get(key, json::array_t())) {
      if (!pair.is_array() || pair.size() != 2 || pair[0] != tokens.size() + 1)
        fail(key);
      tokens.push_back(tokens.empty() && pair[1].is_null() ? SpeechRules::kNone
                                                           : tokenOf(pair[1], key));
    }
    return tokens;
  }

  [[noreturn]] void fail(const char* key) const {
    throw Error(format("its setting {} is {}", quote(key), has(key) ? "wrong" : "missing"),
                kRestore);
  }

private:
  const json& at(const char* key) const {
    static const json missing;
    return all_.contains(key) ? all_[key] : missing;
  }

  int32_t checked(const json& value, const char* key, int32_t low, int32_t high) const {
    if (!value.is_number_integer() || value.get<double>() < low || value.get<double>() > high)
      fail(key);
    return value.get<int32_t>();
  }
  int32_t tokenOf(const json& value, const char* key) const {
    return checked(value, key, 0, vocabulary_ - 1);
  }

  json all_;
  int32_t vocabulary_;
};

std::vector<int32_t> promptOf(const Reader& settings, const SpeechRules& rules) {
  std::vector<int32_t> forced;
  if (!settings.has("language") && !settings.has("task"))
    forced = settings.forcedTokens("forced_decoder_ids");
  std::vector<int32_t> prompt{settings.token("decoder_start_token_id")};
  if (!rules.languages.empty()) {
    auto task = rules.tasks.find(settings.get<std::string>("task", "transcribe"));
    if (task == rules.tasks.end())
      settings.fail(rules.tasks.empty() ? "task_to_id" : "task");
    prompt.push_back(settings.has("language")
                         ? rules.language(settings.get<std::string>("language", ""))
                         : SpeechRules::kNone);
    prompt.push_back(task->second);
  } else {
    std::erase(forced, SpeechRules::kNone);
  }
  prompt.resize(std::max(prompt.size(), 1 + forced.size()));
  std::ranges::copy(forced, prompt.begin() + 1);
  if (rules.noTimestamps != SpeechRules::kNone && prompt.back() != rules.noTimestamps)
    prompt.push_back(rules.noTimestamps);
  return prompt;
}

} // namespace

std::string languageCode(std::string_view name) {
  std::string code = withoutBrackets(name);
  for (char& letter : code)
    letter = static_cast<char>(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
  if (size_t at = kLanguageNames.find("," + code + "="); at != std::string_view::npos) {
    at += code.size() + 2;
    code = kLanguageNames.substr(at, kLanguageNames.find(',', at) - at);
  }
  return code;
}

int32_t SpeechRules::language(std::string_view name) const {
  if (auto found = languages.find(languageCode(name)); found != languages.end())
    return found->second;
  std::vector<std::string> codes;
  codes.reserve(languages.size());
  for (const auto& [known, token] : languages)
    codes.push_back(known);
  throw Error(format("the model has no language {}", quote(name)),
              format("give its English name, or one of: {}", fmt::join(codes, " ")));
}

std::string packSpeechRules(const Path& model) {
  std::error_code unread;
  json config = std::filesystem::exists(model / "config.json", unread)
                    ? readObject(model / "config.json")
                    : json();
  if (config["model_type"] != kWhisperType)
    return "";
  Path generation = model / "generation_config.json", front = model / "preprocessor_config.json";
  json settings = std::filesystem::exists(generation) ? readObject(generation) : config;
  for (const char* key : {"vocab_size", "max_target_positions"})
    settings[key] = config[key];
  for (const char* key : {"decoder_start_token_id", "eos_token_id", "forced_decoder_ids"})
    if (settings[key].is_null())
      settings[key] = config[key];
  if (std::filesystem::exists(front))
    settings["sampling_rate"] = readObject(front)["sampling_rate"];
  return settings.dump();
}

SpeechRules parseSpeechRules(std::string_view packed) {
  Reader settings(packed);
  SpeechRules rules{.stops = settings.tokens("eos_token_id"),
                    .suppressed = settings.tokens("suppress_tokens"),
                    .suppressedFirst = settings.tokens("begin_suppress_tokens")};
  if (settings.has("sampling_rate"))
    rules.sampleRate = settings.integer("sampling_rate", kLowestRate, kHighestRate);
  if (settings.get("is_multilingual", true)) {
    rules.languages = settings.namedTokens("lang_to_id");
    rules.tasks = settings.namedTokens("task_to_id");
  }
  if (settings.has("no_timestamps_token_id")) {
    rules.noTimestamps = settings.token("no_timestamps_token_id");
    rules.noSpeech = rules.noTimestamps - 1;
  }
  rules.prompt = promptOf(settings, rules);
  rules.mostTokens =
      settings.integer("max_target_positions", 1, INT32_MAX) - std::ssize(rules.prompt);
  if (rules.mostTokens < 1)
    settings.fail("max_target_positions");
  if (const char* key = settings.has("max_new_tokens") ? "max_new_tokens" : "max_length";
      settings.has(key))
    rules.mostTokens = std::min<int64_t>(rules.mostTokens, settings.integer(key, 1, INT32_MAX));
  rules.noSpeechThreshold = settings.get("no_speech_threshold", rules.noSpeechThreshold);
  rules.logProbabilityThreshold = settings.get("logprob_threshold", rules.logProbabilityThreshold);
  return rules;
}

} // namespace wherry
