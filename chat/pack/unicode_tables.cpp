#include "chat/pack/unicode_tables.h"

#include "base/error.h"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/uniset.h>

#include <algorithm>

namespace wherry::chat {
namespace {

/// `tokenizers` normalises by Unicode 9, so that is what models were trained on.
struct Nfc {
  Nfc() {
    if (U_FAILURE(status))
      throw Error(format("ICU cannot normalise text: {}", u_errorName(status)));
  }

  UErrorCode status = U_ZERO_ERROR;
  icu::UnicodeSet known{icu::UnicodeString(u"[:Age=9.0:]"), status};
  const icu::Normalizer2* whole = icu::Normalizer2::getNFCInstance(status);
};

const Nfc& nfc() {
  static const Nfc instance;
  return instance;
}

std::vector<CharRange> rangesOf(auto property) {
  std::vector<CharRange> ranges;
  for (uint32_t c = 0; c <= UCHAR_MAX_VALUE; ++c)
    if (uint8_t value = property(c); ranges.empty() || ranges.back().value != value)
      ranges.push_back({c, value});
  return ranges;
}

NormalizationTables makeNormalizationTables() {
  const icu::Normalizer2& normalizer = *nfc().whole;
  NormalizationTables tables;
  tables.combiningClasses = rangesOf([&](UChar32 c) {
    uint8_t own = normalizer.getCombiningClass(c);
    return own && nfc().known.contains(c) ? own : 0;
  });
  icu::UnicodeString parts;
  for (UChar32 c = 0; c <= UCHAR_MAX_VALUE; ++c) {
    bool isHangul = c >= 0xAC00 && c <= 0xD7A3;
    if (isHangul || !normalizer.getRawDecomposition(c, parts) || !nfc().known.contains(c))
      continue;
    UChar32 first = parts.char32At(0);
    UChar32 second = parts.countChar32() > 1 ? parts.char32At(U16_LENGTH(first)) : 0;
    tables.decompositions.push_back({Char(c), Char(first), Char(second)});
    if (second && normalizer.composePair(first, second) == c)
      tables.compositions.push_back(tables.decompositions.back());
  }
  std::ranges::sort(tables.compositions, {},
                    [](const Composition& one) { return std::pair(one.first, one.second); });
  return tables;
}

} // namespace

const std::vector<CharRange>& charClasses() {
  static const std::vector<CharRange> ranges = rangesOf([](UChar32 c) {
    uint32_t category = U_GET_GC_MASK(c);
    return category & U_GC_L_MASK ? kLetter : category & U_GC_N_MASK ? kNumber : kOther;
  });
  return ranges;
}

const NormalizationTables& normalizationTables() {
  static const NormalizationTables tables = makeNormalizationTables();
  return tables;
}

std::string toNfc(const std::string& text) {
  UErrorCode status = U_ZERO_ERROR;
  std::string result;
  icu::UnicodeString normal;
  return icu::FilteredNormalizer2(*nfc().whole, nfc().known)
      .normalize(icu::UnicodeString::fromUTF8(text), normal, status)
      .toUTF8String(result);
}

} // namespace wherry::chat
