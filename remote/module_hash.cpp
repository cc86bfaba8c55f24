#include "remote/module_hash.h"

#include "base/error.h"

#include <elf.h>
#include <openssl/sha.h>

#include <cstring>
#include <optional>

namespace wherry::remote {
namespace {

/// Zeros, if it lies outside.
template <typename T>
T readAt(std::string_view bytes, uint64_t offset) {
  T value = {};
  if (offset <= bytes.size() && sizeof value <= bytes.size() - offset)
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

std::optional<Hash> buildIdIn(std::string_view notes) {
  auto padded = [](uint64_t bytes) { return (bytes + 3) / 4 * 4; };
  for (uint64_t at = 0; at < notes.size();) {
    auto note = readAt<Elf32_Nhdr>(notes, at);
    uint64_t name = at + sizeof note, id = name + padded(note.n_namesz);
    at = id + padded(note.n_descsz);
    if (at <= notes.size() && note.n_type == NT_GNU_BUILD_ID &&
        notes.substr(name, note.n_namesz) == std::string_view("GNU", 4)) {
      Hash hash = {};
      std::memcpy(hash.data(), notes.data() + id, std::min<size_t>(note.n_descsz, hash.size()));
      return hash;
    }
  }
  return std::nullopt;
}

template <typename Header, typename Section>
std::optional<Hash> buildIdOf(std::string_view file) {
  auto header = readAt<Header>(file, 0);
  for (unsigned i = 0; header.e_type == ET_EXEC && i < header.e_shnum; ++i) {
    auto section = readAt<Section>(file, header.e_shoff + i * sizeof(Section));
    if (section.sh_type == SHT_NOTE && section.sh_offset < file.size())
      if (auto hash = buildIdIn(file.substr(section.sh_offset, section.sh_size)))
        return hash;
  }
  return std::nullopt;
}

} // namespace

Hash contentHash(std::span<const std::byte> bytes) {
  Hash hash;
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(hash.data()));
  return hash;
}

Hash firmwareHash(const Path& file) {
  FileContents contents(file);
  std::string_view text = contents.text();
  std::optional<Hash> hash;
  if (text.starts_with(ELFMAG))
    hash = readAt<char>(text, EI_CLASS) == ELFCLASS64 ? buildIdOf<Elf64_Ehdr, Elf64_Shdr>(text)
                                                      : buildIdOf<Elf32_Ehdr, Elf32_Shdr>(text);
  if (!hash)
    throw Error(
        format("{} is not a firmware image, which is all that a bare board runs",
               quote(file.string())),
        "give the model itself, or what `wherry compile MODEL -t TARGET -o OUT.elf` writes");
  return *hash;
}

} // namespace wherry::remote
