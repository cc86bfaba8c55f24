#include "base/options/asked_shape.h"

#include "base/error.h"
#include "base/text.h"

#include <algorithm>
#include <ranges>

namespace wherry {
namespace {

/// No size is negative. The shape's text follows it.
constexpr int64_t kSpeltOut = -1;

bool isFixed(const AskedShape::Dimension& size) { return std::holds_alternative<int64_t>(size); }

} // namespace

std::string AskedShape::text() const {
  std::vector<std::string> words;
  for (const Dimension& size : sizes) {
    const auto* name = std::get_if<std::string>(&size);
    words.push_back(!name ? std::to_string(std::get<int64_t>(size)) : name->empty() ? "?" : *name);
  }
  bool commas = std::ranges::any_of(words, [](auto& word) { return word.find('x') != word.npos; });
  std::string text = type ? format("{}:", nameOf(*type)) : "";
  for (size_t axis = 0; axis < words.size(); ++axis)
    text += commas ? words[axis] + "," : (axis > 0 ? "x" : "") + words[axis];
  return text;
}

void AskedShape::requireTypeOf(const TensorInfo& input) const {
  if (type && *type != input.type)
    throw Error(format("input {} is {}, so it cannot be {}", quote(input.name), nameOf(input.type),
                       nameOf(*type)),
                "leave the type out of --shape");
}

Dims packShape(const AskedShape& shape) {
  Dims packed;
  if (shape.type || !std::ranges::all_of(shape.sizes, isFixed)) {
    packed.push_back(kSpeltOut);
    std::ranges::copy(shape.text(), std::back_inserter(packed));
  } else {
    for (const AskedShape::Dimension& size : shape.sizes)
      packed.push_back(std::get<int64_t>(size));
  }
  return packed;
}

AskedShape unpackShape(const Dims& packed) {
  if (packed.empty() || packed[0] != kSpeltOut)
    return {{packed.begin(), packed.end()}};
  return parseShape({"--shape", {packed.begin() + 1, packed.end()}});
}

AskedShape parseShape(const Argument& argument) {
  AskedShape shape;
  if (argument.numbers) {
    for (int64_t size : argument.list<int64_t>(-1, kMaxSymbolValue))
      shape.sizes.push_back(size < 0 ? AskedShape::Dimension("") : size);
    return shape;
  }
  std::string text = argument.word;
  if (size_t colon = text.find(':'); colon != text.npos) {
    shape.type = dtypeNamed(text.substr(0, colon));
    if (!shape.type)
      throw UsageError(format("{} is not an element type", quote(text.substr(0, colon))));
    text.erase(0, colon + 1);
  }
  // Between commas, a name may hold an x.
  char separator = text.find(',') == text.npos ? 'x' : ',';
  text.resize(text.size() - (text.ends_with(',') ? 1 : 0));
  for (auto part : text | std::views::split(separator)) {
    std::string word(trimmed({part.begin(), part.end()}));
    if (word == "?" || word == "-1" || word == "None")
      shape.sizes.emplace_back("");
    else if (isCIdentifier(word))
      shape.sizes.emplace_back(word);
    else
      shape.sizes.emplace_back(Argument{argument.option, word}.number<int64_t>(0, kMaxSymbolValue));
  }
  return shape;
}

} // namespace wherry
