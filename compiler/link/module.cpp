#include "compiler/link/module.h"

#include "base/error.h"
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

} // namespace

void writeModule(const Parts& parts, const ModuleInfo& info, const Target& target,
                 const std::string& name, PendingFile& output) {
  std::string notes = manifestNote(info, target) + descriptionNote(info);
  Linker linker(parts, {{.name = ".note.wherry",
                         .kind = DataSection::Note,
                         .size = std::ssize(notes),
                         .pieces = {{0, notes}}}});
  // Android is moving to 16 KB pages, and some AArch64 servers have 64 KB ones.
  int pageBytes =
      target.family == Family::AArch64 || target.family == Family::Other ? 65536 : 16384;
  // MIPS orders its dynamic symbols in a way that GNU's hash table cannot.
  const char* hashes = target.arch.starts_with("mips") ? "--hash-style=sysv" : "--hash-style=both";
  output.append(
      linker
          .link({"-shared", "-Bsymbolic", hashes, "-zdefs", "-ztext", "-znorelro",
                 format("-zmax-page-size={}", pageBytes), format("-soname=lib{}.so", name)},
                kScript)
          .bytes());
}

} // namespace wherry
