// A GGUF file's metadata. It names a tokenizer's steps only by the model's family, so these rows
// say what each family's tokenizer.json has.
#include "io/gguf.h"

#include "base/error.h"
#include "chat/pack/source.h"
#include "io/settings.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

namespace wherry::chat {
namespace {

enum TokenType { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

constexpr Rules kLlama3 = {.pattern = WordPattern::Llama3, .wholeWords = true};

/// By tokenizer.ggml.pre.
const std::map<std::string, Rules> kByteLevel = {
    {"gpt-2", {.pattern = WordPattern::Gpt2}},
    {"smollm", {.splitsDigits = true, .pattern = WordPattern::Gpt2}},
    {"llama-bpe", kLlama3},
    {"llama-v3", kLlama3},
    {"llama3", kLlama3},
    {"dbrx", {.pattern = WordPattern::Llama3}},
    {"smaug-bpe", {.pattern = WordPattern::Llama3}},
    {"qwen2", {.composes = true, .pattern = WordPattern::Qwen2}},
    {"deepseek-r1-qwen", {.composes = true, .pattern = WordPattern::Qwen2}}};

/// A file has room for one or two stop tokens, and these end a turn wherever they are known.
const std::set<std::string_view> kEndsOfTurn = {"<|im_end|>",      "<|eot_id|>",    "<|eom_id|>",
                                                "<|end_of_text|>", "<|endoftext|>", "<|end|>",
                                                "<end_of_turn>"};

const GgufValue& required(const GgufFile& file, std::string_view key) {
  if (const GgufValue* value = file.find(key))
    return *value;
  throw Error(format("its tokenizer lacks {}", quote(key)), "convert the model to GGUF again");
}

template <typename T>
std::vector<T> oneEach(std::vector<T> values, size_t count, std::string_view what) {
  if (values.size() != count)
    throw Error(format("its tokenizer has {} tokens and {} {}", count, values.size(), what),
                kRestoreTokenizer);
  return values;
}

/// SentencePiece merges whichever pair makes the token of the highest score. Ties go as they do in
/// a tokenizer.json that `transformers` makes from the same scores.
void mergeByScore(const std::vector<double>& scores, const std::vector<int64_t>& types,
                  TextSource& source) {
  struct Found {
    double score;
    size_t id, leftChars, rightChars;
    std::string_view left, right;
  };
  std::unordered_set<std::string_view> known;
  for (size_t id = 0; id < source.tokens.size(); ++id)
    if (types[id] == kNormal)
      known.insert(source.tokens[id]);
  std::vector<Found> found;
  uint64_t work = 0;
  auto starts = [](char byte) { return (byte & 0xC0) != 0x80; };
  for (size_t id = 0; id < source.tokens.size(); ++id) {
    std::string_view token = types[id] == kNormal ? source.tokens[id] : std::string_view();
    work += token.size() * token.size();
    if (work > 1 << 30 || found.size() > kMostMerges || std::isnan(scores[id]))
      throw Error("its tokenizer's tokens are too long, or their scores are no numbers",
                  kRestoreTokenizer);
    size_t chars = std::ranges::count_if(token, starts);
    for (size_t at = 1, left = 1; at < token.size(); left += starts(token[at++]))
      if (starts(token[at]) && known.contains(token.substr(0, at)) &&
          known.contains(token.substr(at)))
        found.push_back(
            {scores[id], id, left, chars - left, token.substr(0, at), token.substr(at)});
  }
  std::ranges::sort(found, std::greater(), [](const Found& merge) {
    return std::tuple(merge.score, merge.leftChars, merge.rightChars, ~merge.id);
  });
  for (const Found& merge : found)
    source.merges.emplace_back(merge.left, merge.right);
}

/// Gives each token's type.
std::vector<int64_t> readVocabulary(const GgufFile& file,
                                    const std::vector<std::string_view>& tokens,
                                    TextSource& source) {
  const GgufValue* listed = file.find("tokenizer.ggml.token_type");
  std::vector<int64_t> types = listed ? oneEach(listed->integers(), tokens.size(), "types")
                                      : std::vector<int64_t>(tokens.size(), kNormal);
  const GgufValue* architecture = file.find("general.architecture");
  bool isPhi3 = !source.rules.byteLevel && architecture && architecture->text() == "phi3";
  for (size_t id = 0; id < tokens.size(); ++id) {
    std::string_view text = tokens[id];
    bool control = types[id] == kControl || types[id] == kUnknown;
    source.tokens.emplace_back(types[id] == kNormal || types[id] == kByte ? text : "");
    if (control || types[id] == kUserDefined)
      source.added.push_back(
          {.id = tokenId(id),
           .text = std::string(text),
           .control = control,
           .stripsRight = isPhi3 && text != "<unk>" && text != "<s>" && text != "<|endoftext|>"});
    if ((control || types[id] == kUserDefined) && kEndsOfTurn.contains(text))
      source.stops.push_back(tokenId(id));
    if (types[id] == kUnknown && source.unknown < 0 && !source.rules.byteLevel)
      source.unknown = tokenId(id);
  }
  return types;
}

} // namespace

TextSource readGguf(const GgufFile& file) {
  Settings settings = Settings::fromGguf(file, "tokenizer.ggml.");
  std::string model = settings.text("model");
  TextSource source;
  std::vector<std::string_view> tokens = required(file, "tokenizer.ggml.tokens").texts();
  tokenId(tokens.size() - !tokens.empty());
  auto refuse = [](std::string_view what, std::string_view name) {
    return Error(format("its {} {} is not supported", what, quoteShort(name)), kKnownTokenizers);
  };
  if (model == "gpt2") {
    std::string name = settings.text("pre", "default");
    auto family = kByteLevel.find(name);
    if (family == kByteLevel.end())
      throw refuse("pre-tokenizer", name);
    source.rules = family->second;
    source.rules.byteLevel = true;
    readVocabulary(file, tokens, source);
    for (std::string_view merge : required(file, "tokenizer.ggml.merges").texts()) {
      size_t space = std::min(merge.find(' '), merge.size());
      source.merges.emplace_back(merge.substr(0, space),
                                 merge.substr(std::min(space + 1, merge.size())));
    }
  } else if (model == "llama") {
    bool prepends = settings.flag("add_space_prefix", true);
    source.rules = {.prependsMark = prepends,
                    .marksSpacesEarly = true,
                    .fusesUnknown = true,
                    .stripsSpace = prepends};
    source.byteFallback = true;
    std::vector<int64_t> types = readVocabulary(file, tokens, source);
    mergeByScore(oneEach(required(file, "tokenizer.ggml.scores").reals(), tokens.size(), "scores"),
                 types, source);
  } else {
    throw refuse("tokenizer", model);
  }

  auto idOf = [&](const std::string& name, int32_t fallback = -1) {
    return static_cast<int32_t>(
        settings.integer(name + "_token_id", -1, std::ssize(tokens) - 1, fallback));
  };
  bool isSentencePiece = !source.rules.byteLevel && tokens.size() > 2;
  int32_t bos = idOf("bos", isSentencePiece ? 1 : -1), eos = idOf("eos", isSentencePiece ? 2 : -1);
  for (auto [name, id] :
       {std::pair("bos_token", bos), std::pair("eos_token", eos),
        std::pair("unk_token", idOf("unknown")), std::pair("pad_token", idOf("padding"))})
    if (id >= 0)
      source.namedTokens[name] = tokens[id];
  if (bos >= 0 && settings.flag("add_bos_token", isSentencePiece || source.rules.wholeWords))
    source.before = {bos};
  if (eos >= 0 && settings.flag("add_eos_token", false))
    source.after = {eos};
  for (int32_t id : {eos, idOf("eot"), idOf("eom")})
    if (id >= 0)
      source.stops.push_back(id);
  if (const GgufValue* text = file.find("tokenizer.chat_template"))
    source.chatTemplate = text->text();

  Settings own = Settings::fromGguf(file, "general.sampling.");
  Sampling& sampling = source.sampling;
  sampling.temperature = own.real("temp", sampling.temperature);
  sampling.topK = own.integer("top_k", -1, INT32_MAX, sampling.topK);
  sampling.topP = own.real("top_p", sampling.topP);
  sampling.minP = own.real("min_p", sampling.minP);
  sampling.repetitionPenalty = own.positive("penalty_repeat", sampling.repetitionPenalty);
  return source;
}

} // namespace wherry::chat
