#include "compiler/import/tflite/settings.h"

#include "compiler/import/common/limits.h"

#include <flatbuffers/flexbuffers.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <bit>

namespace wherry::tflite_import {
namespace {

using Wire = google::protobuf::internal::WireFormatLite;

/// No list of real options is longer. Many names may share one list, so this bounds them together.
constexpr size_t kMaxNumbers = 1 << 20;

[[noreturn]] void failUnreadable() { throw Error("its options cannot be read", kDamaged); }

struct Field {
  int number;
  std::string bytes;
  double value = 0; ///< Of an integer or a float.
};

/// The fields of a Protocol Buffers message. TensorFlow's schema comes only with TensorFlow.
std::vector<Field> fieldsOf(const std::string& message) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(message.data()),
                                                static_cast<int>(message.size()));
  std::vector<Field> fields;
  while (uint32_t tag = stream.ReadTag()) {
    Field& field = fields.emplace_back(Wire::GetTagFieldNumber(tag));
    uint64_t integer = 0;
    uint32_t bits = 0;
    bool read = false;
    switch (Wire::GetTagWireType(tag)) {
    case Wire::WIRETYPE_VARINT: read = stream.ReadVarint64(&integer); break;
    case Wire::WIRETYPE_FIXED32: read = stream.ReadLittleEndian32(&bits); break;
    case Wire::WIRETYPE_LENGTH_DELIMITED: read = Wire::ReadBytes(&stream, &field.bytes); break;
    default: read = Wire::SkipField(&stream, tag);
    }
    if (!read)
      failUnreadable();
    field.value = bits != 0 ? std::bit_cast<float>(bits) : double(static_cast<int64_t>(integer));
  }
  return fields;
}

/// FlexBuffers' verifier passes a key that runs past the end of the buffer.
std::string keyIn(const std::vector<uint8_t>& bytes, const char* key) {
  size_t at = reinterpret_cast<uintptr_t>(key) - reinterpret_cast<uintptr_t>(bytes.data());
  if (at >= bytes.size())
    failUnreadable();
  return {key, strnlen(key, std::min<size_t>(bytes.size() - at, 64))};
}

int64_t checkedInteger(const char* name, double value, int64_t low, int64_t high) {
  if (!(value >= low && value <= high))
    throw Error(format("its {} is {}, but must be from {} to {}", name, value, low, high));
  return static_cast<int64_t>(value);
}

} // namespace

Settings::Settings(const fb::Operator& op) {
  // A copy is aligned as its numbers need.
  std::vector<uint8_t> bytes, visited;
  if (op.custom_options())
    bytes.assign(op.custom_options()->begin(), op.custom_options()->end());
  if (bytes.empty())
    return;
  if (bytes.size() < 3 || !flexbuffers::VerifyBuffer(bytes.data(), bytes.size(), &visited))
    failUnreadable();
  flexbuffers::Reference root = flexbuffers::GetRoot(bytes);
  if (!root.IsMap()) {
    if (!root.AsVector()[1].IsString())
      failUnreadable();
    readAttributes(root.AsVector()[1].AsString().str());
    return;
  }
  flexbuffers::Map map = root.AsMap();
  size_t total = 0;
  for (size_t at = 0; at < std::min(map.size(), map.Keys().size()); ++at) {
    std::string name = keyIn(bytes, map.Keys()[at].AsKey());
    std::vector<double>& numbers = values_[name];
    auto add = [&](const flexbuffers::Reference& item) {
      if (++total > kMaxNumbers)
        failUnreadable();
      if (item.IsNumeric() || item.IsBool())
        numbers.push_back(item.AsDouble());
    };
    auto addAll = [&](const auto& list) {
      for (size_t item = 0; item < list.size(); ++item)
        add(list[item]);
    };
    flexbuffers::Reference value = map.Values()[at];
    if (value.IsString()) {
      texts_[name].assign(value.AsString().c_str(),
                          std::min<size_t>(value.AsString().size(), 1024));
      continue;
    }
    add(value);
    addAll(value.AsTypedVector());
    addAll(value.AsVector());
  }
}

void Settings::readAttributes(const std::string& node) {
  // The numbers of NodeDef's map of attributes, of an entry's parts, and of AttrValue's members.
  constexpr int kAttribute = 5, kName = 1, kValue = 2, kText = 2, kInteger = 3, kBool = 5;
  for (const Field& attribute : fieldsOf(node)) {
    if (attribute.number != kAttribute)
      continue;
    std::map<int, std::string> parts;
    for (const Field& part : fieldsOf(attribute.bytes))
      parts[part.number] = part.bytes;
    for (const Field& member : fieldsOf(parts[kValue]))
      if (member.number >= kInteger && member.number <= kBool)
        values_[parts[kName]] = {member.value};
      else if (member.number == kText)
        texts_[parts[kName]] = member.bytes;
  }
}

double Settings::number(const char* name, std::optional<double> fallback) const {
  auto found = values_.find(name);
  if (found != values_.end() && found->second.size() == 1)
    return found->second[0];
  if (!fallback)
    throw Error(format("its option '{}' is missing", name), kDamaged);
  return *fallback;
}

int64_t Settings::integer(const char* name, int64_t low, int64_t high,
                          std::optional<double> fallback) const {
  return checkedInteger(name, number(name, fallback), low, high);
}

int64_t Settings::count(const char* name, std::optional<double> fallback) const {
  return integer(name, 1, kMaxExtent, fallback);
}

Dims Settings::integers(const char* name, int64_t low, int64_t high) const {
  auto found = values_.find(name);
  if (found == values_.end() || found->second.empty())
    throw Error(format("its option '{}' is missing", name), kDamaged);
  Dims integers;
  for (double value : found->second)
    integers.push_back(checkedInteger(name, value, low, high));
  return integers;
}

std::string Settings::text(const char* name) const {
  auto found = texts_.find(name);
  return found == texts_.end() ? "" : found->second;
}

Dims wordsOf(const fb::Operator& op, size_t count) {
  std::vector<int32_t> words(count);
  if (!op.custom_options() || op.custom_options()->size() < count * sizeof(int32_t))
    failUnreadable();
  std::memcpy(words.data(), op.custom_options()->data(), count * sizeof(int32_t));
  return {words.begin(), words.end()};
}

fb::Padding paddingOfWord(int64_t word) {
  return checkedInteger("padding", word, 1, 2) == 1 ? fb::Padding::SAME : fb::Padding::VALID;
}

} // namespace wherry::tflite_import
