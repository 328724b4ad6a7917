/* Calls whose frames have known sizes, for stacks that a test builds. It is never run. */
#define FUNCTION(name, body)                                                         \
    ".globl " #name "; .type " #name ", @function; " #name ": .cfi_startproc; " body \
    "; .cfi_endproc; .size " #name ", . - " #name ";"

__asm__(".text;" FUNCTION(_start, ".cfi_undefined rip; call outer; after_outer: hlt")
            FUNCTION(outer, "sub $24, %rsp; .cfi_def_cfa_offset 32; in_outer: call inner; after_inner: hlt")
                FUNCTION(inner, "sub $8, %rsp; .cfi_def_cfa_offset 16; in_inner: nop; hlt"));
