/* The image that the rewriter embeds: code, then constants, then data, each on pages of its own. */
ENTRY(elftrace_start)

SECTIONS
{
    .text 0x1000 : {
        HIDDEN(elftrace_image_base = . - 0x1000);
        *(.text.elftrace_editor) *(.text .text.*)
    }
    . = ALIGN(0x1000);
    .rodata : { *(.rodata .rodata.* .gcc_except_table .gcc_except_table.*) }
    elftrace_runtime : { KEEP(*(elftrace_runtime)) }
    .rela.dyn : {
        HIDDEN(elftrace_relocations = .);
        *(.rela.dyn .rela.*)
        HIDDEN(elftrace_relocations_end = .);
    }
    .eh_frame : { KEEP(*(.eh_frame)) }
    .eh_frame_hdr : { *(.eh_frame_hdr) }
    .dynsym : { *(.dynsym) }
    .dynstr : { *(.dynstr) }
    .gnu.hash : { *(.gnu.hash) }
    .hash : { *(.hash) }
    . = ALIGN(0x1000);
    .data : { *(.data.rel.ro .data.rel.ro.* .data .data.*) }
    .got : { *(.got .got.plt) }
    .dynamic : { *(.dynamic) }
    .bss : { *(.bss .bss.*) }
}
