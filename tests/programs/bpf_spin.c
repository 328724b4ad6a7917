/* Loads a BPF program of two functions with long names, says so, and runs it until it is killed. */
#include <linux/bpf.h>
#include <linux/btf.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NAMES "\0int\0the_entry_of_the_program\0counts_for_a_long_while"

static int load_btf(void)
{
    static const struct {
        struct btf_header header;
        uint32_t types[13];
        char names[sizeof NAMES];
    } __attribute__((packed)) btf = {
        {BTF_MAGIC, BTF_VERSION, 0, sizeof btf.header, 0, sizeof btf.types, sizeof btf.types, sizeof NAMES},
        {1, BTF_KIND_INT << 24, 4, 32, 0, BTF_KIND_FUNC_PROTO << 24, 1, 5, BTF_KIND_FUNC << 24, 2, 30,
         BTF_KIND_FUNC << 24, 2},
        NAMES};
    static union bpf_attr attr;
    attr.btf = (uintptr_t)&btf;
    attr.btf_size = sizeof btf;
    return (int)syscall(SYS_bpf, BPF_BTF_LOAD, &attr, sizeof attr);
}

static int load_program(void)
{
    static const struct bpf_insn code[] = {
        {BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 1}, {BPF_JMP | BPF_EXIT},
        {BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, 0},      {BPF_ALU64 | BPF_ADD, BPF_REG_0, 0, 0, 1},
        {BPF_JMP | BPF_JLT, BPF_REG_0, 0, -2, 4000},    {BPF_JMP | BPF_EXIT},
    };
    static const struct bpf_func_info functions[] = {{0, 3}, {2, 4}};
    static union bpf_attr attr;
    attr.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    attr.insns = (uintptr_t)code;
    attr.insn_cnt = sizeof code / sizeof *code;
    attr.license = (uintptr_t) "GPL";
    attr.prog_btf_fd = (uint32_t)load_btf();
    attr.func_info = (uintptr_t)functions;
    attr.func_info_cnt = 2;
    attr.func_info_rec_size = sizeof *functions;
    return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof attr);
}

int main(void)
{
    static char packet[64];
    static union bpf_attr attr;
    int program = load_program();
    if (program < 0) {
        perror("cannot load the program");
        return 1;
    }
    puts("loaded");
    fflush(stdout);
    attr.test.prog_fd = (uint32_t)program;
    attr.test.data_in = (uintptr_t)packet;
    attr.test.data_size_in = sizeof packet;
    attr.test.repeat = 1000;
    while (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &attr, sizeof attr) == 0)
        continue;
    return 1;
}
