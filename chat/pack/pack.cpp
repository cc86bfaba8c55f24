// From a TextSource to the tables of chat/format.h.
#include "base/error.h"
#include "chat/pack/source.h"
#include "chat/pack/template_syntax.h"
#include "chat/pack/unicode_tables.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <deque>
#include <unordered_map>

namespace wherry::chat {
namespace {

constexpr size_t kLongestToken = 1024, kMostTokenBytes = 32 << 20, kMostStops = 256;

/// Some tokenizers do not mark the tokens that frame a turn as special, as DeepSeek's does not.
/// Whisper's times, as in <|1.50|>, frame nothing.
bool looksLikeControl(std::string_view text) {
  return (text.starts_with("<|") && text.ends_with("|>") && (text[2] < '0' || text[2] > '9')) ||
         (text.starts_with("<\uff5c") && text.ends_with("\uff5c>")) || text == "</s>";
}

/// A byte-level vocabulary spells each byte as a printable character: the printable ones of
/// Latin-1 as themselves, and the others from U+0100 on. Empty if `token` has any other character.
std::string bytesSpelledBy(std::u32string_view token) {
  static const std::map<Char, char> kBytes = [] {
    std::map<Char, char> bytes;
    for (Char byte = 0, next = 0x100; byte < 256; ++byte)
      bytes[(byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD) ? byte : next++] = byte;
    return bytes;
  }();
  std::string bytes;
  for (Char c : token) {
    auto found = kBytes.find(c);
    if (found == kBytes.end())
      return "";
    bytes += found->second;
  }
  return bytes;
}

/// The byte of <0x0A>.
std::optional<uint8_t> fallbackByteOf(const std::string& token) {
  uint8_t byte = 0;
  if (token.size() == 6)
    std::from_chars(&token[3], &token[5], byte, 16);
  return token.size() == 6 && token == format("<0x{:02X}>", byte) ? std::optional(byte)
                                                                  : std::nullopt;
}

class Packer {
public:
  explicit Packer(TextSource source) : source_(std::move(source)) {}

  PackedText pack(uint32_t context) {
    PackedText packed;
    checkSource();
    header_ = {.format = kTextFormat,
               .rules = source_.rules,
               .sampling = source_.sampling,
               .context = context,
               .unknown = source_.unknown};
    writeTokens();
    writeMerges();
    writeAdded(header_.added, /*normalized=*/false);
    writeAdded(header_.addedNormalized, /*normalized=*/true);
    write(header_.before, source_.before);
    write(header_.after, source_.after);
    write(header_.stops, source_.stops);
    if (source_.rules.byteLevel || source_.rules.splitsDigits ||
        source_.rules.pattern != WordPattern::None)
      write(header_.classes, charClasses());
    if (source_.rules.composes) {
      write(header_.combiningClasses, normalizationTables().combiningClasses);
      write(header_.decompositions, normalizationTables().decompositions);
      write(header_.compositions, normalizationTables().compositions);
    }
    if (source_.chatTemplate)
      packed.templateProblem = writeTemplate(*source_.chatTemplate);
    packed.ignored = source_.ignored;
    write(header_.chars, chars_);
    header_.bytes = bytes_.size();
    std::memcpy(bytes_.data(), &header_, sizeof header_);
    packed.bytes = std::move(bytes_);
    return packed;
  }

private:
  template <typename T>
  void write(Table<T>& table, const auto& elements) {
    static_assert(std::is_same_v<const T*, decltype(elements.data())>);
    bytes_.resize((bytes_.size() + 7) / 8 * 8);
    table = {static_cast<uint32_t>(bytes_.size()), static_cast<uint32_t>(elements.size())};
    bytes_.append(reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T));
  }

  Slice addChars(std::u32string_view text) {
    auto begin = static_cast<uint32_t>(chars_.size());
    return {begin, static_cast<uint32_t>(chars_.append(text).size())};
  }

  void checkSource() {
    std::erase_if(source_.added, [](const TextSource::Added& token) { return token.text.empty(); });
    size_t total = 0;
    auto measure = [&](const std::string& token) {
      total += token.size();
      if (token.size() > kLongestToken || total > kMostTokenBytes)
        throw Error(format("its tokenizer has a token of over {} bytes, or over {} bytes of tokens",
                           kLongestToken, kMostTokenBytes),
                    kRestoreTokenizer);
    };
    std::ranges::for_each(source_.tokens, measure);
    if (!total)
      throw Error("its tokenizer has no tokens", kRestoreTokenizer);
    std::ranges::for_each(source_.added, measure, &TextSource::Added::text);
    std::ranges::sort(source_.stops);
    source_.stops.erase(std::ranges::unique(source_.stops).begin(), source_.stops.end());
    if (source_.merges.size() >= kMostMerges || source_.stops.size() > kMostStops)
      throw Error(format("its tokenizer has more than {} merges or {} stop tokens", kMostMerges - 1,
                         kMostStops),
                  kRestoreTokenizer);
    for (TextSource::Added& token : source_.added) {
      token.control |=
          std::ranges::binary_search(source_.stops, token.id) || looksLikeControl(token.text);
      source_.tokens.resize(std::max<size_t>(source_.tokens.size(), token.id + 1));
    }
    Sampling& sampling = source_.sampling;
    sampling.topK = std::max(sampling.topK, 0);
    if (!(sampling.temperature >= 0 && sampling.temperature < 1e6F) || sampling.topP < 0 ||
        sampling.topP > 1 || sampling.minP < 0 || sampling.minP > 1)
      throw Error("its temperature, top_p or min_p is out of range",
                  "restore the settings that came with the model");
  }

  void writeTokens() {
    size_t count = source_.tokens.size();
    std::vector<std::string> pieces(count);
    std::vector<int32_t> byPiece, byteTokens(256, -1);
    kinds_.assign(count, TokenKind::Plain);
    for (const TextSource::Added& token : source_.added)
      kinds_[token.id] = token.control ? TokenKind::Control : TokenKind::Added;
    for (size_t id = 0; id < count; ++id) {
      const std::string& token = source_.tokens[id];
      std::u32string chars = toChars(token, "a token of its tokenizer");
      std::optional<uint8_t> byte = source_.byteFallback ? fallbackByteOf(token) : std::nullopt;
      pieces[id] = source_.rules.byteLevel ? bytesSpelledBy(chars) : token;
      if (byte && !source_.rules.byteLevel) {
        pieces[id] = static_cast<char>(*byte);
        kinds_[id] = TokenKind::Byte;
      } else if (kinds_[id] == TokenKind::Control || pieces[id].empty()) {
        continue;
      } else {
        byPiece.push_back(id);
      }
      if (pieces[id].size() == 1 && (source_.rules.byteLevel || byte))
        byteTokens[static_cast<uint8_t>(pieces[id][0])] = id;
    }
    // An added token reads as its own text, unless merging can make it too.
    for (const TextSource::Added& token : source_.added)
      if (kinds_[token.id] == TokenKind::Control || pieces[token.id].empty())
        pieces[token.id] = token.text;
    std::ranges::sort(byPiece, {}, [&](int32_t id) {
      return std::pair<std::string_view, int32_t>(pieces[id], id);
    });

    std::string all;
    std::vector<uint32_t> starts{0};
    for (const std::string& piece : pieces)
      starts.push_back(all.append(piece).size());
    write(header_.kinds, kinds_);
    write(header_.pieceStarts, starts);
    write(header_.pieces, all);
    write(header_.byPiece, byPiece);
    write(header_.byteTokens, byteTokens);
  }

  void writeMerges() {
    std::unordered_map<std::string_view, uint32_t> ids;
    for (size_t id = 0; id < source_.tokens.size(); ++id)
      if (!source_.tokens[id].empty())
        ids.emplace(source_.tokens[id], id);
    std::vector<std::pair<uint32_t, Merge>> found;
    uint32_t rank = 0;
    for (const auto& merge : source_.merges) {
      auto idOf = [&](const std::string& token) {
        auto entry = ids.find(token);
        if (entry == ids.end())
          throw Error(format("its tokenizer merges {} and {}, but has no token {}",
                             quoteShort(merge.first), quoteShort(merge.second), quoteShort(token)),
                      kRestoreTokenizer);
        return entry->second;
      };
      uint32_t left = idOf(merge.first), right = idOf(merge.second);
      if (uint32_t result = idOf(merge.first + merge.second); kinds_[result] != TokenKind::Control)
        found.push_back({left, {right, result, rank++}});
    }
    // Of a pair that is listed twice, the last counts, and a search finds the first.
    std::ranges::sort(found, {}, [](const auto& one) {
      return std::tuple<uint32_t, uint32_t, int64_t>(one.first, one.second.right,
                                                     -int64_t{one.second.rank});
    });
    std::vector<uint32_t> starts;
    std::vector<Merge> merges;
    for (const auto& [left, merge] : found) {
      starts.resize(left + 1, merges.size());
      merges.push_back(merge);
    }
    starts.push_back(merges.size());
    write(header_.mergeStarts, starts);
    write(header_.merges, merges);
  }

  void writeAdded(Table<AddedToken>& table, bool normalized) {
    std::map<std::u32string, const TextSource::Added*> sorted;
    const Rules& rules = source_.rules;
    for (const TextSource::Added& token : source_.added) {
      if (token.normalized != normalized)
        continue;
      std::u32string text =
          toChars(normalized && rules.composes ? toNfc(token.text) : token.text, "an added token");
      if (normalized && rules.prependsMark)
        text.insert(0, 1, kSpaceMark);
      if (normalized && rules.marksSpacesEarly)
        std::ranges::replace(text, U' ', kSpaceMark);
      sorted.emplace(text, &token);
    }
    std::vector<AddedToken> tokens;
    tokens.reserve(sorted.size());
    for (const auto& [text, token] : sorted)
      tokens.push_back({addChars(text), token->id, token->stripsLeft, token->stripsRight});
    write(table, tokens);
  }

  /// Gives what is wrong with it, if it does not parse.
  std::string writeTemplate(const std::string& text) {
    jinja::Tree root;
    std::string problem;
    try {
      root = jinja::parseTemplate(text);
    } catch (const jinja::SyntaxError& error) {
      problem = format("line {}: {}", error.line, error.what());
      root = {jinja::Op::Unsupported, error.line, 0, toChars(error.what(), "a name")};
    }
    std::vector<jinja::Node> nodes;
    std::vector<Slice> strings;
    std::map<std::u32string_view, int32_t> numbers;
    std::deque<const jinja::Tree*> queue{&root};
    for (; !queue.empty(); queue.pop_front()) {
      const jinja::Tree& tree = *queue.front();
      if (tree.text && numbers.emplace(*tree.text, strings.size()).second)
        strings.push_back(addChars(*tree.text));
      nodes.push_back({tree.op, static_cast<uint16_t>(std::min<uint32_t>(tree.line, UINT16_MAX)),
                       tree.text ? numbers[*tree.text] : tree.value,
                       static_cast<uint32_t>(nodes.size() + queue.size()),
                       static_cast<uint32_t>(tree.children.size())});
      for (const jinja::Tree& child : tree.children)
        queue.push_back(&child);
    }
    std::vector<NamedText> names;
    names.reserve(source_.namedTokens.size());
    for (const auto& [name, token] : source_.namedTokens)
      names.push_back({addChars(toChars(name, name)), addChars(toChars(token, name))});
    write(header_.nodes, nodes);
    write(header_.strings, strings);
    write(header_.names, names);
    return problem;
  }

  TextSource source_;
  wherry_tokenizer header_ = {};
  std::string bytes_ = std::string(sizeof header_, 0);
  std::u32string chars_;
  std::vector<TokenKind> kinds_;
};

} // namespace

PackedText pack(TextSource source, uint32_t context) {
  return Packer(std::move(source)).pack(context);
}

void setContext(std::string& bytes, uint32_t context) {
  std::memcpy(bytes.data() + offsetof(wherry_tokenizer, context), &context, sizeof context);
}

} // namespace wherry::chat
