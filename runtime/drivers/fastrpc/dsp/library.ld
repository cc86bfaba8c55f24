/* The layout of the libraries that Qualcomm's tools make: two segments on pages of 4 KiB, and the
 * version of Hexagon's dynamic ABI (DT_HEXAGON_VER), which lld does not write. */
PHDRS {
  code PT_LOAD FILEHDR PHDRS FLAGS(5);
  data PT_LOAD FLAGS(6);
  dynamic PT_DYNAMIC;
}
SECTIONS {
  . = SIZEOF_HEADERS;
  .dynsym : { *(.dynsym) } :code
  .hash : { *(.hash) }
  .dynstr : { *(.dynstr) }
  .rela.dyn : { *(.rela.dyn) }
  .rela.plt : { *(.rela.plt) }
  .plt : { *(.plt) }
  .text : { *(.text .text.*) }
  .rodata : { *(.rodata .rodata.*) }
  . = ALIGN(4096);
  .dynamic : { LONG(0x70000001) LONG(3) *(.dynamic) } :data :dynamic
  .got : { *(.got) } :data
  .got.plt : { *(.got.plt) }
  .data : { *(.data .data.* .bss .bss.*) }
  /DISCARD/ : { *(.eh_frame .comment) }
}
