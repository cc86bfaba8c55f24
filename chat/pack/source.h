// What a model says of its text, in whichever files it says it.
#pragma once

#include "chat/format.h"
#include "chat/pack/pack.h"

#include <map>
#include <optional>
#include <vector>

namespace wherry {
class GgufFile;
}

namespace wherry::chat {

struct TextSource {
  struct Added {
    int32_t id;
    std::string text;
    bool control = false, normalized = false, stripsLeft = false, stripsRight = false;
  };

  Rules rules = {};
  bool byteFallback = false;
  /// By id, as the vocabulary spells them. One that merging may not use is empty.
  std::vector<std::string> tokens;
  /// The first is applied first.
  std::vector<std::pair<std::string, std::string>> merges;
  std::vector<Added> added;
  int32_t unknown = -1;
  std::vector<int32_t> before, after, stops;

  std::optional<std::string> chatTemplate;
  /// By the names that templates use: bos_token.
  std::map<std::string, std::string> namedTokens;
  /// These are for a model that recommends none.
  Sampling sampling = {
      .temperature = 0.7F, .topK = 50, .topP = 0.95F, .minP = 0, .repetitionPenalty = 1};
  std::vector<std::string> ignored;
};

constexpr const char* kRestoreTokenizer = "download the model's tokenizer again";
constexpr const char* kKnownTokenizers =
    "Wherry has the BPE tokenizers of GPT-2, SmolLM2, Llama 2 and 3, Qwen 2 and 3, Gemma and Phi-3";

/// Throws unless it can be a token's id.
int32_t tokenId(double number);

/// For a message.
std::string quoteShort(std::string_view text);

/// The bytes of a tokenizer.json.
TextSource readTokenizerJson(std::string_view text);
/// The model must have a tokenizer.
TextSource readFolder(const Path& folder);
TextSource readGguf(const GgufFile& file);

PackedText pack(TextSource source, uint32_t context);

/// Throws, and calls the text `what`, unless it is UTF-8.
std::u32string toChars(std::string_view text, std::string_view what);
std::string toUtf8(std::u32string_view text);

} // namespace wherry::chat
