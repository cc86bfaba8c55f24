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

using Found = std::optional<std::string_view>;

/// The first thing that `search(name, type, contents)` finds in a section.
template <typename Header, typename Section>
Found searchSections(std::string_view file, auto search) {
  auto header = readAt<Header>(file, 0);
  auto sectionAt = [&](unsigned i) {
    return readAt<Section>(file, header.e_shoff + i * sizeof(Section));
  };
  auto from = [&](uint64_t offset) { return file.substr(std::min<uint64_t>(offset, file.size())); };
  for (unsigned i = 0; header.e_type == ET_EXEC && i < header.e_shnum; ++i) {
    Section section = sectionAt(i);
    std::string_view name = from(sectionAt(header.e_shstrndx).sh_offset + section.sh_name);
    if (Found found = search(name.substr(0, name.find('\0')), section.sh_type,
                             from(section.sh_offset).substr(0, section.sh_size)))
      return found;
  }
  return std::nullopt;
}

Found searchProgram(std::string_view file, auto search) {
  if (!file.starts_with(ELFMAG))
    return std::nullopt;
  return readAt<char>(file, EI_CLASS) == ELFCLASS64
             ? searchSections<Elf64_Ehdr, Elf64_Shdr>(file, search)
             : searchSections<Elf32_Ehdr, Elf32_Shdr>(file, search);
}

} // namespace

Found findProgramNote(std::string_view file, std::string_view owner, uint32_t type) {
  return searchProgram(file, [&](std::string_view, uint32_t kind, std::string_view contents) {
    return kind == SHT_NOTE ? findIn(contents, owner, type) : std::nullopt;
  });
}

Found findFirmwareDescription(std::string_view file) {
  constexpr uint32_t kNoteOfFormats1And2 = 0x57480002;
  Found found = searchProgram(file, [](std::string_view name, uint32_t, std::string_view contents) {
    return name == kDescriptionSection ? Found(contents) : std::nullopt;
  });
  return found ? found : findProgramNote(file, "Wherry", kNoteOfFormats1And2);
}

} // namespace wherry
