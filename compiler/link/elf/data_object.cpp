#include "compiler/link/elf/data_object.h"

#include "base/size.h"

#include <llvm/BinaryFormat/ELF.h>

namespace wherry {
namespace {

namespace ELF = llvm::ELF;

template <typename T>
std::string_view bytesOf(const T* items, size_t count) {
  return {reinterpret_cast<const char*>(items), count * sizeof(T)};
}

template <typename Header, typename Section, typename Symbol>
class Writer {
public:
  void add(const DataSection& section) {
    const Data& data = section.data;
    int64_t offset = addSection(section.name, ELF::SHT_PROGBITS, data.size, data.alignment);
    sections_.back().sh_flags = section.kind == DataSection::NotLoaded ? 0 : ELF::SHF_ALLOC;
    for (const Data::Piece& piece : data.pieces)
      pieces_.push_back({offset + piece.offset, piece.bytes});
    if (section.symbol.empty())
      return;
    Symbol& symbol = symbols_.emplace_back();
    symbol.st_name = addName(section.symbol);
    symbol.st_size = data.size;
    symbol.st_shndx = sections_.size() - 1;
    symbol.st_other = section.kind == DataSection::Exported ? ELF::STV_DEFAULT : ELF::STV_HIDDEN;
    symbol.setBindingAndType(ELF::STB_GLOBAL, ELF::STT_OBJECT);
  }

  void write(const Path& path, std::string_view like) {
    // Without this section, GNU ld would make the program's stack executable.
    addSection(".note.GNU-stack", ELF::SHT_PROGBITS, 0, 1);
    std::string_view table = bytesOf(symbols_.data(), symbols_.size());
    pieces_.push_back({addSection(".symtab", ELF::SHT_SYMTAB, table.size(), 8), table});
    sections_.back().sh_link = sections_.size();
    sections_.back().sh_info = 1;
    sections_.back().sh_entsize = sizeof(Symbol);
    int64_t names = addSection(".strtab", ELF::SHT_STRTAB, names_.size() + sizeof ".strtab", 1);
    pieces_.push_back({names, names_});

    Header header;
    like.copy(reinterpret_cast<char*>(&header), sizeof header);
    header.e_shoff = roundUp(end_, 8);
    header.e_shnum = sections_.size();
    header.e_shstrndx = sections_.size() - 1;
    pieces_.insert(pieces_.begin(), {0, bytesOf(&header, 1)});
    pieces_.push_back({roundUp(end_, 8), bytesOf(sections_.data(), sections_.size())});

    PendingFile file(path);
    int64_t written = 0;
    for (const Data::Piece& piece : pieces_) {
      if (piece.offset > written)
        file.append(std::string(piece.offset - written, 0));
      file.append(piece.bytes);
      written = piece.offset + piece.bytes.size();
    }
    file.commit();
  }

private:
  uint32_t addName(const std::string& name) {
    uint32_t offset = names_.size();
    names_.append(name.c_str(), name.size() + 1);
    return offset;
  }

  /// Returns where its contents go in the file.
  int64_t addSection(const std::string& name, uint32_t type, int64_t size, int64_t alignment) {
    Section& section = sections_.emplace_back();
    section.sh_name = addName(name);
    section.sh_type = type;
    section.sh_size = size;
    section.sh_addralign = alignment;
    section.sh_offset = roundUp(end_, alignment);
    end_ = section.sh_offset + size;
    return section.sh_offset;
  }

  // Each table starts with an entry that stands for nothing.
  std::vector<Section> sections_{1};
  std::vector<Symbol> symbols_{1};
  std::string names_{'\0'};
  std::vector<Data::Piece> pieces_;
  int64_t end_ = sizeof(Header);
};

template <typename Header, typename Section, typename Symbol>
void write(const Path& path, const std::vector<DataSection>& sections, std::string_view like) {
  Writer<Header, Section, Symbol> writer;
  for (const DataSection& section : sections)
    writer.add(section);
  writer.write(path, like);
}

} // namespace

void writeDataObject(const Path& path, const std::vector<DataSection>& sections,
                     std::string_view like) {
  if (like[ELF::EI_CLASS] == ELF::ELFCLASS64)
    write<ELF::Elf64_Ehdr, ELF::Elf64_Shdr, ELF::Elf64_Sym>(path, sections, like);
  else
    write<ELF::Elf32_Ehdr, ELF::Elf32_Shdr, ELF::Elf32_Sym>(path, sections, like);
}

} // namespace wherry
