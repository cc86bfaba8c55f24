#include "chat/tokenizer.h"

#include "chat/failure.h"
#include "chat/unicode.h"
#include "chat/words.h"

namespace wherry::chat {
namespace {

class Encoder {
public:
  Encoder(const wherry_tokenizer& tables, List<int32_t>& tokens)
      : tables_(tables), rules_(tables.rules), tokens_(tokens) {}

  /// False if memory ran out.
  bool encode(Text text) {
    splitAtAdded(text, tables_[tables_.added], &Encoder::normalize, /*first=*/true);
    return !(failed_ || normal_.failed() || spaced_.failed() || bytes_.failed() ||
             symbols_.failed() || pairs_.failed() || tokens_.failed());
  }

private:
  /// A token of the word being merged. One that was merged into its left neighbour has the id -1.
  struct Symbol {
    int32_t id;
    uint32_t previous, next;
  };
  /// Neighbours that had a merge when they met.
  struct Pair {
    uint32_t rank, left;
    bool operator<(const Pair& other) const {
      return rank != other.rank ? rank < other.rank : left < other.left;
    }
  };

  /// The longest of `tokens` that `text` starts with, or one with no text.
  AddedToken longestAt(Text text, Span<AddedToken> tokens) const {
    AddedToken longest = {};
    for (size_t at = 0; at < text.size && tokens.size; ++at) {
      auto countBelow = [&](Char limit) {
        return tokens.countBefore([&](const AddedToken& token) {
          Text own = tables_[token.text];
          return at >= own.size || own[at] < limit;
        });
      };
      tokens = tokens.part(countBelow(codeOf(text[at])), countBelow(codeOf(text[at]) + 1));
      if (tables_[tokens[0].text].size == at + 1)
        longest = tokens[0];
    }
    return longest;
  }

  void splitAtAdded(Text text, Span<AddedToken> added, void (Encoder::*between)(Text, bool),
                    bool first) {
    size_t done = 0;
    for (size_t at = 0; at < text.size && added.size;) {
      AddedToken token = longestAt(text.part(at), added);
      size_t begin = at, end = at + tables_[token.text].size, afterUser = at;
      for (size_t place = begin; place < end; ++place)
        afterUser = text[place] & kFromUser ? place + 1 : afterUser;
      if (begin == end) {
        ++at;
      } else if (afterUser > at && tables_[tables_.kinds][token.id] == TokenKind::Control) {
        at = afterUser;
      } else {
        while (token.stripsLeft && begin > done && isSpace(text[begin - 1]))
          --begin;
        while (token.stripsRight && isSpace(text[end]))
          ++end;
        if (begin > done)
          (this->*between)(text.part(done, begin), first && !done);
        tokens_.add(token.id);
        done = at = end;
      }
    }
    if (done < text.size)
      (this->*between)(text.part(done), first && !done);
  }

  static void markSpaces(List<Char>& text) {
    for (size_t at = 0; at < text.size(); ++at)
      if (codeOf(text[at]) == ' ')
        text[at] ^= ' ' ^ kSpaceMark;
  }

  void normalize(Text text, bool first) {
    normal_.resize(0);
    if (rules_.prependsMark)
      normal_.add(kSpaceMark);
    if (rules_.composes)
      failed_ |= !compose(tables_, text, normal_);
    else
      normal_.add(text);
    if (rules_.marksSpacesEarly)
      markSpaces(normal_);
    splitAtAdded(normal_.span(), tables_[tables_.addedNormalized], &Encoder::splitWords, first);
  }

  void splitWords(Text text, bool first) {
    spaced_.resize(0);
    Char start = codeOf(text[0]);
    if ((rules_.prefix == Prefix::Always || (rules_.prefix == Prefix::First && first)) &&
        start != ' ' && (rules_.byteLevel || start != kSpaceMark))
      spaced_.add(' ');
    spaced_.add(text);
    if (rules_.marksSpacesLate)
      markSpaces(spaced_);

    auto isDigit = [&](Char c) { return classOf(tables_, c) == kNumber; };
    for (Text rest = spaced_.span(); rest.size;) {
      size_t end = rules_.splitsDigits ? 1 : rest.size;
      while (end < rest.size && !isDigit(rest[0]) && !isDigit(rest[end]))
        ++end;
      for (Text part = rest.part(0, end); part.size;) {
        size_t length = firstWord(tables_, part);
        encodeWord(part.part(0, length));
        part = part.part(length);
      }
      rest = rest.part(end);
    }
  }

  Bytes utf8Of(Text text) {
    bytes_.resize(0);
    writeUtf8(text, bytes_);
    return bytes_.span();
  }

  void addSymbol(int32_t id) {
    auto at = static_cast<uint32_t>(symbols_.size());
    if (id >= 0)
      symbols_.add({id, at - 1, at + 1});
  }

  /// The word's characters, or else their bytes.
  void spell(Text word) {
    Span<int32_t> byteTokens = tables_[tables_.byteTokens];
    bool afterUnknown = false;
    auto add = [&](int32_t id) {
      if (id >= 0 || !afterUnknown || !rules_.fusesUnknown)
        addSymbol(id >= 0 ? id : tables_.unknown);
      afterUnknown = id < 0;
    };
    for (size_t at = 0; at < word.size; ++at) {
      Bytes bytes = utf8Of(word.part(at, at + 1));
      int32_t whole = rules_.byteLevel ? -1 : findPiece(tables_, bytes);
      bool asBytes = whole < 0;
      for (uint8_t byte : bytes)
        asBytes &= rules_.byteLevel || byteTokens[byte] >= 0;
      if (!asBytes)
        add(whole);
      for (uint8_t byte : asBytes ? bytes : Bytes{})
        add(byteTokens[byte]);
    }
  }

  const Merge* mergeAt(uint32_t left) const {
    if (left >= symbols_.size() || symbols_[left].id < 0 || symbols_[left].next >= symbols_.size())
      return nullptr;
    size_t id = symbols_[left].id;
    uint32_t right = symbols_[symbols_[left].next].id;
    Span<uint32_t> starts = tables_[tables_.mergeStarts];
    Span<Merge> merges = tables_[tables_.merges].part(starts[id], starts[id + 1]);
    size_t at = merges.countBefore([&](Merge merge) { return merge.right < right; });
    return at < merges.size && merges[at].right == right ? merges.data + at : nullptr;
  }

  void consider(uint32_t left) {
    if (const Merge* merge = mergeAt(left))
      pairs_.push({static_cast<uint32_t>(merge->rank), left});
  }

  void encodeWord(Text word) {
    if (int32_t whole = rules_.wholeWords ? findPiece(tables_, utf8Of(word)) : -1; whole >= 0)
      return tokens_.add(whole);
    symbols_.resize(0);
    spell(word);
    for (uint32_t at = 0; at < symbols_.size(); ++at)
      consider(at);
    while (pairs_.size()) {
      Pair pair = pairs_.pop();
      const Merge* merge = mergeAt(pair.left);
      if (!merge || merge->rank != pair.rank)
        continue;
      Symbol &left = symbols_[pair.left], &right = symbols_[left.next];
      left = {static_cast<int32_t>(merge->result), left.previous, right.next};
      right.id = -1;
      if (left.next < symbols_.size())
        symbols_[left.next].previous = pair.left;
      consider(left.previous);
      consider(pair.left);
    }
    for (size_t at = 0; at < symbols_.size(); at = symbols_[at].next)
      tokens_.add(symbols_[at].id);
  }

  const wherry_tokenizer& tables_;
  const Rules& rules_;
  List<int32_t>& tokens_;
  List<Char> normal_, spaced_;
  List<char> bytes_;
  List<Symbol> symbols_;
  List<Pair> pairs_;
  bool failed_ = false;
};

} // namespace

Bytes pieceOf(const wherry_tokenizer& tables, int32_t token) {
  Span<uint32_t> starts = tables[tables.pieceStarts].part(token);
  return tables[tables.pieces].part(starts[0], starts[1]);
}

int32_t findPiece(const wherry_tokenizer& tables, Bytes piece) {
  Span<int32_t> tokens = tables[tables.byPiece];
  size_t at = tokens.countBefore([&](int32_t token) {
    Bytes own = pieceOf(tables, token);
    size_t same = own.commonPrefix(piece);
    return same < piece.size && (same == own.size || static_cast<uint8_t>(own[same]) <
                                                         static_cast<uint8_t>(piece[same]));
  });
  Bytes found = pieceOf(tables, tokens[at]);
  return at < tokens.size && found.size == piece.size && found.commonPrefix(piece) == piece.size
             ? tokens[at]
             : -1;
}

wherry_status readText(Bytes bytes, Char mark, const char* what, List<Char>& text,
                       wherry_error* error) {
  constexpr size_t kMostBytes = 64 << 20;
  if (bytes.size > kMostBytes)
    return fail(error, WHERRY_ERROR_ARGUMENT, "give it in parts",
                "%s has %zu bytes, and the limit is %zu", what, bytes.size, kMostBytes);
  if (size_t sound = readUtf8(bytes, mark, text); sound < bytes.size)
    return fail(error, WHERRY_ERROR_ARGUMENT, "convert it to UTF-8", "%s is not UTF-8 at byte %zu",
                what, sound);
  return text.failed() ? outOfMemory(error) : WHERRY_OK;
}

wherry_status encode(const wherry_tokenizer& tables, Text text, List<int32_t>& tokens,
                     wherry_error* error) {
  return Encoder(tables, tokens).encode(text) ? WHERRY_OK : outOfMemory(error);
}

void Decoder::start(const wherry_tokenizer& tables, bool spellsControl, bool continues) {
  tables_ = &tables;
  spellsControl_ = spellsControl;
  stripsSpace_ = tables.rules.stripsSpace && !continues;
  bytes_.clear();
}

void Decoder::add(int32_t token, List<char>& text) {
  TokenKind kind = (*tables_)[tables_->kinds][token];
  if (kind == TokenKind::Control && !spellsControl_)
    return;
  Bytes mark = bytesOf("\u2581");
  for (Bytes rest = pieceOf(*tables_, token); rest.size; stripsSpace_ = false) {
    bool marked = !tables_->rules.byteLevel && rest.commonPrefix(mark) == mark.size;
    if (char byte = marked ? ' ' : rest[0]; byte != ' ' || !stripsSpace_)
      bytes_.add(byte);
    rest = rest.part(marked ? mark.size : 1);
  }
  moveCharacters(bytes_, /*last=*/false, text);
}

void Decoder::finish(List<char>& text) { moveCharacters(bytes_, /*last=*/true, text); }

} // namespace wherry::chat
