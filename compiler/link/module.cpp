#include "compiler/link/module.h"

#include "base/error.h"
#include "compiler/link/c_header.h"
#include "compiler/link/notes.h"

namespace wherry {
namespace {

// Each segment starts on a new page, at the offset within it where the last one ended, so the file
// needs no padding. The weights come last: however large they are, code reaches their start.
constexpr const char* kScript = R"(
SECTIONS {
  . = SIZEOF_HEADERS;
  .note.wherry : { KEEP(*(.note.wherry)) }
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
  notes PT_NOTE;
}
SECTIONS {
  . = SIZEOF_HEADERS;
  .note.wherry : { KEEP(*(.note.wherry)) } :code :notes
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

} // namespace

void writeModule(const Parts& parts, const ModuleInfo& info, const Target& target,
                 const OutputOptions& options, PendingFile& output, const std::string& variants) {
  // The output's own name stays out of it, so that the same model always gives the same bytes.
  std::string name = options.name.empty() ? "wherry_model" : symbolPrefix(options, {});
  std::string notes =
      manifestNote(info, target) + descriptionNote(info) + instanceNotes(info) + variants;
  bool hexagon = target.family == Family::Hexagon;
  if (hexagon)
    notes += stackNote(info);
  Linker linker(parts, {{.name = ".note.wherry",
                         .kind = DataSection::Note,
                         .size = std::ssize(notes),
                         .pieces = {{0, notes}}}});
  // MIPS orders its dynamic symbols in a way that GNU's hash table cannot.
  const char* hashes =
      hexagon || target.arch.starts_with("mips") ? "--hash-style=sysv" : "--hash-style=both";
  output.append(linker
                    .link({"-shared", "-Bsymbolic", hashes, "-zdefs", "-ztext", "-znorelro",
                           format("-zmax-page-size={}", pageBytesOf(target)),
                           format("-soname=lib{}.so", name)},
                          hexagon ? kHexagonScript : kScript)
                    .bytes());
}

} // namespace wherry
