#include "capture/sideband/bpf_programs.h"

#include "base/file.h"

#include <endian.h>
#include <inttypes.h>
#include <linux/bpf.h>
#include <linux/btf.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's own limit. */
#define MAX_FUNCTIONS 256

struct bpf_program {
    struct bpf_prog_info info;
    uint64_t starts[MAX_FUNCTIONS], tags[MAX_FUNCTIONS];
    uint32_t sizes[MAX_FUNCTIONS];
    struct bpf_func_info functions[MAX_FUNCTIONS];
};

/* The BTF of the latest program that had any. Programs that were loaded together share it. */
struct btf {
    uint32_t id;
    struct buffer bytes;
    struct bytes strings;
    u32_vector names; /* of each type from 1, as offsets in the strings */
};

static int call_bpf(enum bpf_cmd command, union bpf_attr *attr)
{
    return (int)syscall(SYS_bpf, command, attr, sizeof *attr);
}

/* The kernel wants zeros beyond a command's own fields, and an initializer promises them for one member only.
 */
static union bpf_attr *attr_for_id(union bpf_attr *attr, uint32_t id)
{
    memset(attr, 0, sizeof *attr);
    attr->start_id = id;
    return attr;
}

static bool get_info(int fd, void *info, uint32_t size)
{
    union bpf_attr attr;
    memset(&attr, 0, sizeof attr);
    attr.info.bpf_fd = (uint32_t)fd;
    attr.info.info_len = size;
    attr.info.info = (uintptr_t)info;
    return fd >= 0 && call_bpf(BPF_OBJ_GET_INFO_BY_FD, &attr) == 0;
}

static void index_btf(struct btf *btf)
{
    /* What follows a type of each kind, in words: once, and for each of its members. */
    static const struct {
        uint8_t once, each;
    } tails[] = {[1] = {1, 0},  [3] = {3, 0},  [4] = {0, 3},  [5] = {0, 3},  [6] = {0, 2},
                 [13] = {0, 2}, [14] = {1, 0}, [15] = {0, 3}, [17] = {1, 0}, [19] = {0, 3}};
    struct cursor in = cursor_over(buffer_bytes(&btf->bytes)), types = in, strings = in;
    cursor_skip(&in, offsetof(struct btf_header, hdr_len));
    uint64_t header_size = cursor_u32(&in);
    cursor_skip(&types, header_size + cursor_u32(&in));
    types = cursor_over(cursor_bytes(&types, cursor_u32(&in)));
    cursor_skip(&strings, header_size + cursor_u32(&in));
    btf->strings = cursor_bytes(&strings, cursor_u32(&in));
    while (cursor_left(&types)) {
        vector_push(&btf->names, cursor_u32(&types));
        uint32_t info = cursor_u32(&types), kind = info >> 24 & 0x7f;
        if (kind >= countof(tails))
            return;
        cursor_skip(&types, sizeof(uint32_t) * (1 + tails[kind].once + tails[kind].each * (info & 0xffffff)));
    }
}

static void load_btf(struct btf *btf, uint32_t id)
{
    if (btf->id == id)
        return;
    btf->id = id;
    btf->names.count = btf->bytes.size = 0;
    union bpf_attr attr;
    AUTO_CLOSE int fd = call_bpf(BPF_BTF_GET_FD_BY_ID, attr_for_id(&attr, id));
    struct bpf_btf_info info = {0};
    if (!get_info(fd, &info, sizeof info))
        return;
    info = (struct bpf_btf_info){(uintptr_t)buffer_room(&btf->bytes, info.btf_size), info.btf_size};
    if (!get_info(fd, &info, sizeof info))
        return;
    btf->bytes.size = info.btf_size;
    index_btf(btf);
}

/* A program's own name is cut to 15 characters, and stands for all its functions. BTF has better ones. */
static const char *function_name(const struct bpf_program *program, size_t index, struct btf *btf)
{
    const struct bpf_prog_info *info = &program->info;
    if (!info->btf_id || index >= info->nr_func_info)
        return index ? "F" : info->name;
    load_btf(btf, info->btf_id);
    uint32_t type = program->functions[index].type_id;
    if (type - 1 >= btf->names.count)
        return "";
    struct cursor in = cursor_over(btf->strings);
    cursor_skip(&in, btf->names.items[type - 1]);
    return cursor_string(&in);
}

static bool read_program(uint32_t id, struct bpf_program *program)
{
    union bpf_attr attr;
    AUTO_CLOSE int fd = call_bpf(BPF_PROG_GET_FD_BY_ID, attr_for_id(&attr, id));
    *program = (struct bpf_program){{.nr_jited_ksyms = MAX_FUNCTIONS,
                                     .jited_ksyms = (uintptr_t)program->starts,
                                     .nr_jited_func_lens = MAX_FUNCTIONS,
                                     .jited_func_lens = (uintptr_t)program->sizes,
                                     .nr_prog_tags = MAX_FUNCTIONS,
                                     .prog_tags = (uintptr_t)program->tags,
                                     .nr_func_info = MAX_FUNCTIONS,
                                     .func_info_rec_size = sizeof(struct bpf_func_info),
                                     .func_info = (uintptr_t)program->functions}};
    return get_info(fd, &program->info, sizeof program->info);
}

void bpf_programs_synthesize(const struct sideband_stamp *stamp, struct buffer *out)
{
    struct btf btf = {0};
    struct bpf_program program;
    union bpf_attr next;
    for (uint32_t id = 0; call_bpf(BPF_PROG_GET_NEXT_ID, attr_for_id(&next, id)) == 0;) {
        id = next.next_id;
        if (!read_program(id, &program))
            continue;
        /* One that is interpreted has no size, and one whose address is hidden from us has no start. */
        for (size_t i = 0; i < MAX_FUNCTIONS && program.starts[i] && program.sizes[i]; i++) {
            const char *function = function_name(&program, i, &btf);
            AUTO_FREE char *name = memory_format("bpf_prog_%016" PRIx64 "%s%s", be64toh(program.tags[i]),
                                                 *function ? "_" : "", function);
            struct sideband_ksymbol ksymbol = {program.starts[i], program.sizes[i], false, name};
            sideband_encode_ksymbol(out, &ksymbol, stamp);
        }
    }
    buffer_free(&btf.bytes);
    vector_free(&btf.names);
}
