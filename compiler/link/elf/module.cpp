#include "base/error.h"
#include "compiler/link/elf/elf.h"
#include "compiler/link/elf/linker.h"

#include <llvm/Object/ELFObjectFile.h>
#include <llvm/Support/xxhash.h>
#include <wherry/abi.h>

#include <cstring>

namespace wherry::elf {
namespace {

// Each segment starts on a new page, at the offset within it where the last one ended, so the file
// needs no padding. The weights come last: however large they are, code reaches their start.
constexpr const char* kScript = R"(
SECTIONS {
  . = SIZEOF_HEADERS;
  .wherry.metadata : { KEEP(*(.wherry.metadata)) }
  .dynsym : { *(.dynsym) }
  .gnu.hash : { *(.gnu.hash) }
  .hash : { *(.hash) }
  .dynstr : { *(.dynstr) }
  .rel.dyn : { *(.rel.dyn) }
  .rela.dyn : { *(.rela.dyn) }
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
  . += CONSTANT(MAXPAGESIZE);
  .text : { *(.text .text.*) }
  . += CONSTANT(MAXPAGESIZE);
  .data.rel.ro : { *(.data.rel.ro .data.rel.ro.*) }
  .dynamic : { *(.dynamic) }
  .got : { *(.got) }
  .data : { *(.data .data.* .sdata .sdata.* .bss .bss.* .sbss .sbss.*) }
  . += CONSTANT(MAXPAGESIZE);
  .wherry.weights : { KEEP(*(.wherry.weights)) }
  /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .eh_frame .comment) }
})";

// The DSP's loader is closed, so this is the layout of the libraries that Qualcomm's tools make:
// two segments on pages of 4 KiB, and the version of Hexagon's dynamic ABI (DT_HEXAGON_VER), which
// lld does not write.
constexpr const char* kHexagonScript = R"(
PHDRS {
  code PT_LOAD FILEHDR PHDRS FLAGS(5);
  data PT_LOAD FLAGS(6);
  dynamic PT_DYNAMIC;
}
SECTIONS {
  . = SIZEOF_HEADERS;
  .wherry.metadata : { KEEP(*(.wherry.metadata)) } :code
  .dynsym : { *(.dynsym) } :code
  .hash : { *(.hash) }
  .dynstr : { *(.dynstr) }
  .rela.dyn : { *(.rela.dyn) }
  .text : { *(.text .text.*) }
  .rodata : { *(.rodata .rodata.*) }
  .wherry.weights : { KEEP(*(.wherry.weights)) }
  . = ALIGN(4096);
  .dynamic : { LONG(0x70000001) LONG(3) *(.dynamic) } :data :dynamic
  .data : { *(.data .data.* .got .got.plt .bss .bss.*) } :data
  /DISCARD/ : { *(.eh_frame .comment) }
})";

int pageBytesOf(const Target& target) {
  if (target.family == Family::Hexagon)
    return 4096;
  // Android is moving to 16 KB pages, and some AArch64 servers have 64 KB ones.
  return target.family == Family::AArch64 || target.family == Family::Other ? 65536 : 16384;
}

/// The module with its checksums, which docs/module-format.md defines. The metadata is first in the
/// first segment.
template <typename Elf>
void appendWithChecksums(std::string_view linked, PendingFile& output) {
  auto file = llvm::cantFail(llvm::object::ELFFile<Elf>::create(linked));
  auto segments = llvm::to_vector(
      llvm::make_filter_range(llvm::cantFail(file.program_headers()), [](const auto& segment) {
        return segment.p_type == llvm::ELF::PT_LOAD;
      }));
  auto contentsOf = [&](const auto& segment) {
    return linked.substr(segment.p_offset, segment.p_filesz);
  };
  bool weightsAlone = segments.size() > 1 && segments.back().p_flags == llvm::ELF::PF_R;
  uint64_t ofWeights = llvm::xxHash64(weightsAlone ? contentsOf(segments.back()) : ""), sum = 0;

  size_t start =
      linked.find(WHERRY_METADATA_MAGIC) + offsetof(wherry_metadata_header, weights_checksum);
  std::string first(contentsOf(segments.front()).substr(start - segments.front().p_offset));
  std::memcpy(first.data(), &ofWeights, sizeof ofWeights);
  for (auto [number, segment] : llvm::enumerate(segments)) {
    const uint64_t place[] = {segment.p_vaddr, segment.p_memsz, segment.p_flags};
    sum += llvm::xxHash64(llvm::StringRef(reinterpret_cast<const char*>(place), sizeof place));
    if (!weightsAlone || number + 1 < segments.size())
      sum += llvm::xxHash64(number == 0 ? std::string_view(first) : contentsOf(segment));
  }
  output.append(linked.substr(0, start - sizeof sum));
  output.append(std::as_bytes(std::span(&sum, 1)));
  output.append(first);
  output.append(linked.substr(start + first.size()));
}

} // namespace

void writeModule(const Parts& parts, std::string_view metadata, const Target& target,
                 const std::string& name, PendingFile& output) {
  bool hexagon = target.family == Family::Hexagon;
  Linker linker(parts, {{kMetadataSection, Data::of(metadata), WHERRY_METADATA_SYMBOL,
                         DataSection::Exported}});
  // MIPS orders its dynamic symbols in a way that GNU's hash table cannot.
  const char* hashes =
      hexagon || target.arch.starts_with("mips") ? "--hash-style=sysv" : "--hash-style=both";
  FileContents linked = linker.link({"-shared", "-Bsymbolic", hashes, "-zdefs", "-ztext",
                                     "-znorelro", format("-zmax-page-size={}", pageBytesOf(target)),
                                     format("-soname=lib{}.so", name)},
                                    hexagon ? kHexagonScript : kScript);
  if (linked.text()[llvm::ELF::EI_CLASS] == llvm::ELF::ELFCLASS64)
    appendWithChecksums<llvm::object::ELF64LE>(linked.text(), output);
  else
    appendWithChecksums<llvm::object::ELF32LE>(linked.text(), output);
}

} // namespace wherry::elf
