/*
 * Functions laid out as maths kernels and codecs are. Each takes a count of rounds and a function to call.
 * They have no CFI or, with -DEMPTY_CFI, CFI that says nothing of what they do to the stack.
 */
    .macro begin name
    .globl \name
    .type \name, %function
    .p2align 4
\name:
#ifdef EMPTY_CFI
    .cfi_startproc
#endif
    .endm

    .macro end name
#ifdef EMPTY_CFI
    .cfi_endproc
#endif
    .size \name, . - \name
    .endm

    .text
#ifdef __x86_64__
begin bare_leaf
1:  add %rdi, %rax
    dec %rdi
    jnz 1b
    ret
end bare_leaf

/* The callback's address lies on top of the stack, where it can be taken for a return address. */
begin counts_in_frame_pointer
    push %rbx
    push %rbp
    push %r12
    sub $96, %rsp
    mov %rsi, (%rsp)
    mov %rdi, %rbp
1:  add %rbp, %rbx
    mov $1, %edi
    call *(%rsp)
    dec %rbp
    jnz 1b
    add $96, %rsp
    pop %r12
    pop %rbp
    pop %rbx
    ret
end counts_in_frame_pointer

/* As in OpenSSL, the old stack pointer goes through a scratch register to a slot in the new frame. */
begin realigned
    mov %rsp, %rax
    push %rbx
    push %rbp
    sub $160, %rsp
    and $-64, %rsp
    mov %rax, 152(%rsp)
    mov %rdi, %rbp
    mov %rsi, %rbx
1:  mov $1, %edi
    call *%rbx
    dec %rbp
    jnz 1b
    mov 152(%rsp), %rsi
    mov -16(%rsi), %rbp
    mov -8(%rsi), %rbx
    lea (%rsi), %rsp
    ret
end realigned

begin with_subroutines
    push %rbp
    mov %rdi, %rbp
1:  call 2f
    call 3f
    dec %rbp
    jnz 1b
    pop %rbp
    ret
2:  push %rbx
    mov %rbp, %rbx
    call 3f
    pop %rbx
    ret
3:  add %rbp, %rax
    ret
end with_subroutines

begin with_jump_table
    push %rbx
    push %rbp
    sub $24, %rsp
    mov %rdi, %rbp
1:  mov %ebp, %eax
    and $3, %eax
    lea .Ltable(%rip), %rbx
    movslq (%rbx, %rax, 4), %rax
    add %rbx, %rax
    jmp *%rax
.Lcase0:
    push %rbp
    xor %ebp, %ebp
    pop %rbp
    jmp 2f
.Lcase1:
    add %rbp, %rdx
.Lcase2:
    add %rbp, %rcx
    jmp 2f
.Lcase3:
    sub $32, %rsp
    mov %rsi, (%rsp)
    add $32, %rsp
2:  dec %rbp
    jnz 1b
    add $24, %rsp
    pop %rbp
    pop %rbx
    ret
end with_jump_table

#else
begin bare_leaf
1:  add x2, x2, x0
    subs x0, x0, 1
    b.ne 1b
    ret
end bare_leaf

begin counts_in_frame_pointer
    stp x19, x30, [sp, -32]!
    str x29, [sp, 16]
    sub sp, sp, 96
    mov x29, x0
    mov x19, x1
1:  mov x0, 1
    blr x19
    subs x29, x29, 1
    b.ne 1b
    add sp, sp, 96
    ldr x29, [sp, 16]
    ldp x19, x30, [sp], 32
    ret
end counts_in_frame_pointer

begin realigned
    stp x29, x30, [sp, -32]!
    stp x19, x20, [sp, 16]
    mov x20, sp
    sub x9, sp, 160
    and sp, x9, -64
    mov x29, x0
    mov x19, x1
1:  mov x0, 1
    blr x19
    subs x29, x29, 1
    b.ne 1b
    mov sp, x20
    ldp x19, x20, [sp, 16]
    ldp x29, x30, [sp], 32
    ret
end realigned

/* As in x264 and FFmpeg, a subroutine keeps its return address in a scratch register. */
begin with_subroutines
    str x30, [sp, -16]!
1:  bl 2f
    bl 3f
    subs x0, x0, 1
    b.ne 1b
    ldr x30, [sp], 16
    ret
2:  mov x15, x30
    bl 3f
    ret x15
3:  add x2, x2, x0
    ret
end with_subroutines

begin with_jump_table
    stp x29, x30, [sp, -48]!
    mov x29, x0
1:  and x2, x29, 3
    adrp x30, .Ltable
    add x30, x30, :lo12:.Ltable
    ldrsw x2, [x30, x2, lsl 2]
    add x2, x2, x30
    br x2
.Lcase0:
    str x29, [sp, -16]!
    mov x29, 0
    ldr x29, [sp], 16
    b 2f
.Lcase1:
    add x3, x3, x29
.Lcase2:
    add x4, x4, x29
    b 2f
.Lcase3:
    sub sp, sp, 32
    str x1, [sp]
    add sp, sp, 32
2:  subs x29, x29, 1
    b.ne 1b
    ldp x29, x30, [sp], 48
    ret
end with_jump_table
#endif

    .section .rodata
    .p2align 2
.Ltable:
    .long .Lcase0 - .Ltable, .Lcase1 - .Ltable, .Lcase2 - .Ltable, .Lcase3 - .Ltable

    .section .note.GNU-stack, "", %progbits
