#include "base/module/elf_note.h"

#include <elf.h>

#include <cstring>
#include <string>

namespace wherry {
namespace {

/// Zeros, if it lies outside.
template <typename T>
T readAt(std::string_view bytes, uint64_t offset) {
  T value = {};
  if (offset <= bytes.size() && sizeof value <= bytes.size() - offset)
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

std::optional<std::string_view> findIn(std::string_view notes, std::string_view owner,
                                       uint32_t type) {
  auto padded = [](uint64_t bytes) { return (bytes + 3) / 4 * 4; };
  for (uint64_t at = 0; at < notes.size();) {
    auto note = readAt<Elf32_Nhdr>(notes, at);
    uint64_t name = at + sizeof note, body = name + padded(note.n_namesz);
    at = body + padded(note.n_descsz);
    if (at <= notes.size() && note.n_type == type &&
        notes.substr(name, note.n_namesz) == std::string(owner) + '\0')
      return notes.substr(body, note.n_descsz);
  }
  return std::nullopt;
}

template <typename Header, typename Section>
std::optional<std::string_view> findInSections(std::string_view file, std::string_view owner,
                                               uint32_t type) {
  auto header = readAt<Header>(file, 0);
  for (unsigned i = 0; header.e_type == ET_EXEC && i < header.e_shnum; ++i) {
    auto section = readAt<Section>(file, header.e_shoff + i * sizeof(Section));
    if (section.sh_type == SHT_NOTE && section.sh_offset < file.size())
      if (auto body = findIn(file.substr(section.sh_offset, section.sh_size), owner, type))
        return body;
  }
  return std::nullopt;
}

} // namespace

std::optional<std::string_view> findProgramNote(std::string_view file, std::string_view owner,
                                                uint32_t type) {
  if (!file.starts_with(ELFMAG))
    return std::nullopt;
  return readAt<char>(file, EI_CLASS) == ELFCLASS64
             ? findInSections<Elf64_Ehdr, Elf64_Shdr>(file, owner, type)
             : findInSections<Elf32_Ehdr, Elf32_Shdr>(file, owner, type);
}

} // namespace wherry
