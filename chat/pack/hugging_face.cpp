// A Hugging Face folder: tokenizer.json, and the files around it. A step of the tokenizer that
// Rules cannot express is refused by name, since leaving it out would change the tokens.
#include "base/error.h"
#include "base/text.h"
#include "chat/pack/source.h"
#include "io/json_file.h"
#include "io/settings.h"

namespace wherry::chat {
namespace {

using nlohmann::json;

constexpr size_t kLongestTokenizer = 48 << 20, kLongestConfig = 8 << 20;
constexpr const char* kMark = "\u2581";

const std::map<std::string, WordPattern> kPatterns = {
    {R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)",
     WordPattern::Gpt2},
    {R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
     R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
     WordPattern::Llama3},
    {R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
     R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
     WordPattern::Qwen2}};

/// Null if it is missing.
const json& member(const json& object, const char* key) {
  static const json kNull;
  auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

bool flag(const json& object, const char* key, bool fallback = false) {
  const json& value = member(object, key);
  return value.is_null() ? fallback : value.get<bool>();
}

const json::array_t& listOf(const json& value) { return value.get_ref<const json::array_t&>(); }

[[noreturn]] void refuse(std::string_view part, const json& value) {
  throw Error(format("its tokenizer's {} {} is not supported", part,
                     quoteShort(value.is_string() ? value.get<std::string>() : value.dump())),
              kKnownTokenizers);
}

/// With each Sequence in it flattened.
void addSteps(const json& step, const char* key, std::vector<const json*>& steps) {
  if (member(step, "type") == "Sequence")
    for (const json& inner : listOf(step.at(key)))
      addSteps(inner, key, steps);
  else if (!step.is_null())
    steps.push_back(&step);
}

/// The steps of one stage, which are taken in the one order that Rules has.
class Steps {
public:
  Steps(const json& stage, const char* key) { addSteps(stage, key, steps_); }

  /// The next step, if it has this type and `fits`.
  const json* take(const char* type, const std::function<bool(const json&)>& fits = {}) {
    bool taken = next_ < steps_.size() && steps_[next_]->at("type") == type &&
                 (!fits || fits(*steps_[next_]));
    return taken ? steps_[next_++] : nullptr;
  }
  void finish(std::string_view stage) const {
    if (next_ < steps_.size())
      refuse(
          format("{} {}, as in", stage, quoteShort(steps_[next_]->at("type").get<std::string>())),
          *steps_[next_]);
  }

private:
  std::vector<const json*> steps_;
  size_t next_ = 0;
};

auto replaces(const char* from, const char* to) {
  return [=](const json& step) {
    return member(step.at("pattern"), "String") == from && step.at("content") == to;
  };
}

void readNormalizer(const json& stage, Rules& rules) {
  Steps steps(stage, "normalizers");
  rules.composes = !!steps.take("NFC");
  rules.prependsMark =
      !!steps.take("Prepend", [](const json& step) { return step.at("prepend") == kMark; });
  rules.marksSpacesEarly = !!steps.take("Replace", replaces(" ", kMark));
  steps.finish("normalizer");
}

Prefix prefixOf(const json& metaspace) {
  const json& scheme = member(metaspace, "prepend_scheme");
  if (scheme == "never" || !flag(metaspace, "add_prefix_space", true))
    return Prefix::Never;
  return scheme == "first" ? Prefix::First : Prefix::Always;
}

bool usesMark(const json& metaspace) { return metaspace.at("replacement") == kMark; }

void readPreTokenizer(const json& stage, Rules& rules) {
  Steps steps(stage, "pretokenizers");
  // Gemma splits at spaces, of which its normalizer has left none.
  steps.take("Split", [&](const json& step) {
    return rules.marksSpacesEarly && member(step.at("pattern"), "String") == " " &&
           !flag(step, "invert");
  });
  if (const json* step = steps.take("Metaspace", usesMark)) {
    rules.marksSpacesLate = true;
    rules.prefix = prefixOf(*step);
    rules.pattern = flag(*step, "split", true) ? WordPattern::SpaceMarks : WordPattern::None;
    return steps.finish("pre-tokenizer");
  }
  rules.splitsDigits =
      !!steps.take("Digits", [](const json& step) { return flag(step, "individual_digits"); });
  steps.take("Split", [&](const json& step) {
    const json& regex = member(step.at("pattern"), "Regex");
    auto known = kPatterns.find(regex.is_string() ? regex.get<std::string>() : "");
    // Each of them matches all of any text, so keeping only the matches is the same.
    if (known == kPatterns.end() ||
        step.at("behavior") != (flag(step, "invert") ? "Removed" : "Isolated"))
      return false;
    rules.pattern = known->second;
    return true;
  });
  rules.byteLevel = !!steps.take("ByteLevel", [&](const json& step) {
    bool splits = flag(step, "use_regex", true), prefixes = flag(step, "add_prefix_space");
    if ((rules.pattern != WordPattern::None && (splits || prefixes)) ||
        (rules.splitsDigits && prefixes))
      return false;
    rules.pattern = splits ? WordPattern::Gpt2 : rules.pattern;
    rules.prefix = prefixes ? Prefix::Always : Prefix::Never;
    return true;
  });
  steps.finish("pre-tokenizer");
}

void readDecoder(const json& stage, Rules& rules) {
  Steps steps(stage, "decoders");
  if (rules.byteLevel) {
    steps.take("ByteLevel");
    return steps.finish("decoder");
  }
  if (const json* step = steps.take("Metaspace", usesMark))
    rules.stripsSpace = prefixOf(*step) != Prefix::Never;
  steps.take("Replace", replaces(kMark, " "));
  steps.take("ByteFallback");
  steps.take("Fuse");
  rules.stripsSpace |= !!steps.take("Strip", [](const json& step) {
    return step.at("content") == " " && step.at("start") == 1 && step.at("stop") == 0;
  });
  steps.finish("decoder");
}

void readPostProcessor(const json& stage, TextSource& source) {
  Steps steps(stage, "processors");
  steps.take("ByteLevel");
  if (const json* step = steps.take("TemplateProcessing")) {
    std::vector<int32_t>* side = &source.before;
    for (const json& item : listOf(step->at("single"))) {
      if (item.contains("Sequence")) {
        side = &source.after;
        continue;
      }
      const std::string name = item.at("SpecialToken").at("id");
      for (const json& id : listOf(step->at("special_tokens").at(name).at("ids")))
        side->push_back(tokenId(id));
      if (side->size() > 64)
        refuse("post-processor", *step);
    }
  }
  steps.finish("post-processor");
}

void readModel(const json& model, TextSource& source) {
  if (model.value("type", "BPE") != "BPE")
    refuse("model", model.at("type"));
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"})
    if (const json& value = member(model, key); !value.is_null() && value != json("") && value != 0)
      refuse(key, value);
  source.byteFallback = flag(model, "byte_fallback");
  source.rules.fusesUnknown = flag(model, "fuse_unk");
  source.rules.wholeWords = flag(model, "ignore_merges");

  const json& vocabulary = model.at("vocab");
  for (const auto& [token, number] : vocabulary.get_ref<const json::object_t&>()) {
    size_t id = tokenId(number);
    source.tokens.resize(std::max(source.tokens.size(), id + 1));
    if (!std::exchange(source.tokens[id], token).empty())
      throw Error(format("its tokenizer gives two tokens the id {}", id), kRestoreTokenizer);
  }
  if (const json& unknown = member(model, "unk_token"); unknown.is_string())
    if (auto found = vocabulary.find(unknown.get<std::string>()); found != vocabulary.end())
      source.unknown = tokenId(*found);
  for (const json& merge : listOf(model.at("merges"))) {
    std::string text = merge.is_string() ? merge.get<std::string>() : "";
    if (size_t space = text.find(' '); space != std::string::npos)
      source.merges.emplace_back(text.substr(0, space), text.substr(space + 1));
    else
      source.merges.emplace_back(merge.at(0), merge.at(1));
  }
}

TextSource::Added readAdded(const json& token) {
  if (flag(token, "single_word"))
    refuse("single_word token", token.at("content"));
  return {tokenId(token.at("id")),   token.at("content"),   flag(token, "special"),
          flag(token, "normalized"), flag(token, "lstrip"), flag(token, "rstrip")};
}

void readTokenizerConfig(const json& config, TextSource& source) {
  for (const char* name :
       {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"})
    if (const json& token = member(config, name); !token.is_null())
      source.namedTokens[name] = token.is_object() ? token.at("content") : token;
  const json& templates = member(config, "chat_template");
  if (templates.is_string())
    source.chatTemplate = templates.get<std::string>();
  else if (!templates.is_null())
    for (const json& one : listOf(templates))
      if (one.at("name") == "default")
        source.chatTemplate = one.at("template").get<std::string>();
}

void readSampling(const Settings& settings, Sampling& sampling) {
  sampling.temperature = settings.real("temperature", sampling.temperature);
  if (!settings.flag("do_sample", true))
    sampling.temperature = 0;
  sampling.topK = settings.integer("top_k", -1, INT32_MAX, sampling.topK);
  sampling.topP = settings.real("top_p", sampling.topP);
  sampling.minP = settings.real("min_p", sampling.minP);
  sampling.repetitionPenalty = settings.positive("repetition_penalty", sampling.repetitionPenalty);
}

/// Does `read` on a file's JSON, whose members it may take to be there and of the right kind.
void readJson(std::string_view text, size_t mostBytes, const char* name, auto read) {
  json root = parseJson(text, mostBytes, name);
  try {
    read(root);
  } catch (const json::exception& error) {
    std::string_view cause = error.what();
    throw Error(format("{} is damaged: {}", name, quoteShort(cause.substr(cause.find("] ") + 2))),
                kRestoreTokenizer);
  }
}

} // namespace

TextSource readTokenizerJson(std::string_view text) {
  TextSource source;
  readJson(text, kLongestTokenizer, "tokenizer.json", [&](const json& root) {
    readModel(root.at("model"), source);
    readNormalizer(member(root, "normalizer"), source.rules);
    readPreTokenizer(member(root, "pre_tokenizer"), source.rules);
    readPostProcessor(member(root, "post_processor"), source);
    readDecoder(member(root, "decoder"), source.rules);
    if (const json& added = member(root, "added_tokens"); !added.is_null())
      for (const json& token : listOf(added))
        source.added.push_back(readAdded(token));
  });
  return source;
}

TextSource readFolder(const Path& folder) {
  auto has = [&](const char* name) {
    std::error_code ignored;
    return exists(symlink_status(folder / name, ignored));
  };
  TextSource source = readTokenizerJson(FileContents(folder / "tokenizer.json").text());
  for (const char* name : {"special_tokens_map.json", "tokenizer_config.json"})
    if (has(name))
      readJson(FileContents(folder / name).text(), kLongestConfig, name,
               [&](const json& root) { readTokenizerConfig(root, source); });
  if (has("chat_template.jinja"))
    source.chatTemplate = FileContents(folder / "chat_template.jinja").text();

  auto settingsOf = [&](const char* name) {
    return has(name) ? Settings::fromJson(folder / name) : Settings();
  };
  Settings generation = settingsOf("generation_config.json");
  readSampling(generation.empty() ? settingsOf("genai_config.json").under("search.") : generation,
               source.sampling);
  for (const char* key : {"suppress_tokens", "begin_suppress_tokens", "bad_words_ids",
                          "sequence_bias", "forced_bos_token_id", "stop_strings"})
    if (generation.has(key))
      source.ignored.emplace_back(key);
  for (const Settings& settings :
       {generation, settingsOf("genai_config.json").under("model."), settingsOf("config.json")})
    if (source.stops.empty())
      for (double id : settings.reals("eos_token_id"))
        source.stops.push_back(tokenId(id));
  if (auto eos = source.namedTokens.find("eos_token"); eos != source.namedTokens.end())
    for (const TextSource::Added& token : source.added)
      if (token.text == eos->second)
        source.stops.push_back(token.id);
  return source;
}

} // namespace wherry::chat
