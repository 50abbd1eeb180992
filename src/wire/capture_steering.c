/* A BPF sk_lookup program gives what is meant for other hosts, on any port, to two sockets of ours. */
#include "wire/capture.h"

#include <linux/bpf.h>
#include <netinet/in.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>

#define BACKLOG 512

#define INSTRUCTION(operation, to, from, offset, value)                                                      \
    ((struct bpf_insn){                                                                                      \
        .code = (operation), .dst_reg = (to), .src_reg = (from), .off = (offset), .imm = (value)})
#define SET(to, value) INSTRUCTION(BPF_ALU64 | BPF_MOV | BPF_K, to, 0, 0, value)
#define COPY(to, from) INSTRUCTION(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0)
#define LOAD(to, field)                                                                                      \
    INSTRUCTION(BPF_LDX | BPF_MEM | BPF_W, to, 6, offsetof(struct bpf_sk_lookup, field), 0)
#define SKIP_IF(test, which, value, count)                                                                   \
    INSTRUCTION(BPF_JMP32 | (test) | BPF_K, which, 0, count, (int32_t)(value))
#define CALL(helper) INSTRUCTION(BPF_JMP | BPF_CALL, 0, 0, 0, helper)
#define EXIT INSTRUCTION(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)
/* With the verdict in r0. */
#define EXIT_UNLESS(test, which, value) SKIP_IF(test, which, value, 1), EXIT

static int bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
    return (int)syscall(SYS_bpf, command, attributes, sizeof *attributes);
}

/* The kernel refuses an attribute whose unused part is not zero. */
static union bpf_attr *cleared(union bpf_attr *attributes)
{
    return memset(attributes, 0, sizeof *attributes);
}

static int load_program(int map_fd)
{
    const struct bpf_insn program[] = {
        COPY(6, 1),
        SET(0, SK_PASS),
        /* What is for the sandbox itself goes its usual way. */
        LOAD(2, family),
        EXIT_UNLESS(BPF_JEQ, 2, AF_INET),
        LOAD(2, local_ip4),
        EXIT_UNLESS(BPF_JNE, 2, htonl(GUEST_OWN_ADDRESS)),
        INSTRUCTION(BPF_ALU | BPF_AND | BPF_K, 2, 0, 0, (int32_t)htonl(IN_CLASSA_NET)),
        EXIT_UNLESS(BPF_JNE, 2, htonl(IN_LOOPBACKNET << IN_CLASSA_NSHIFT)),
        /* The routes let no UDP but DNS get this far. */
        SET(3, CAPTURE_TCP),
        LOAD(2, protocol),
        SKIP_IF(BPF_JEQ, 2, IPPROTO_TCP, 1),
        SET(3, CAPTURE_DNS),
        /* r0 = the socket at that key of the map */
        INSTRUCTION(BPF_STX | BPF_MEM | BPF_W, 10, 3, -4, 0),
        COPY(2, 10),
        INSTRUCTION(BPF_ALU64 | BPF_ADD | BPF_K, 2, 0, 0, -4),
        INSTRUCTION(BPF_LD | BPF_DW | BPF_IMM, 1, BPF_PSEUDO_MAP_FD, 0, map_fd),
        INSTRUCTION(0, 0, 0, 0, 0),
        CALL(BPF_FUNC_map_lookup_elem),
        INSTRUCTION(BPF_JMP | BPF_JNE | BPF_K, 0, 0, 2, 0),
        SET(0, SK_DROP),
        EXIT,
        COPY(7, 0),
        COPY(1, 6),
        COPY(2, 7),
        SET(3, 0),
        CALL(BPF_FUNC_sk_assign),
        COPY(1, 7),
        CALL(BPF_FUNC_sk_release),
        SET(0, SK_PASS),
        EXIT,
    };
    union bpf_attr attributes;

    cleared(&attributes)->prog_type = BPF_PROG_TYPE_SK_LOOKUP;
    attributes.expected_attach_type = BPF_SK_LOOKUP;
    attributes.insns = (uintptr_t)program;
    attributes.insn_cnt = ARRAY_SIZE(program);
    attributes.license = (uintptr_t) "Apache-2.0";
    return bpf(BPF_PROG_LOAD, &attributes);
}

static int make_map(const struct capture *capture)
{
    union bpf_attr attributes;

    cleared(&attributes)->map_type = BPF_MAP_TYPE_SOCKMAP;
    attributes.key_size = sizeof(uint32_t);
    attributes.value_size = sizeof(uint64_t);
    attributes.max_entries = CAPTURE_DNS + 1;

    _auto_close_ int map = bpf(BPF_MAP_CREATE, &attributes);
    for (uint32_t key = CAPTURE_TCP; key <= CAPTURE_DNS && map >= 0; key++) {
        uint64_t fd = (uint64_t)capture->fds[key];

        cleared(&attributes)->map_fd = (uint32_t)map;
        attributes.key = (uintptr_t)&key;
        attributes.value = (uintptr_t)&fd;
        if (capture->fds[key] >= 0 && bpf(BPF_MAP_UPDATE_ELEM, &attributes) < 0)
            return -1;
    }
    return take_fd(&map);
}

int capture_steer(struct capture *capture, int namespace_fd, struct error *err)
{
    _auto_close_ int map = make_map(capture);
    _auto_close_ int program = map < 0 ? -1 : load_program(map);
    union bpf_attr attributes;

    cleared(&attributes)->link_create.prog_fd = (uint32_t)program;
    attributes.link_create.target_fd = (uint32_t)namespace_fd;
    attributes.link_create.attach_type = BPF_SK_LOOKUP;
    if (program < 0 || (capture->fds[CAPTURE_STEERING] = bpf(BPF_LINK_CREATE, &attributes)) < 0)
        return error_errno(err, "capture a sandbox's traffic with BPF (the kernel needs CONFIG_BPF_SYSCALL)");
    return 0;
}

/* A port that the sandbox has taken meanwhile is its own loss: TCP can use any, and DNS then goes
 * unanswered.
 */
static int open_socket(int type, uint16_t port)
{
    _auto_close_ int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(GUEST_RESOLVER_ADDRESS)}};
    const int on = 1;

    /* Connections inherit it, and would otherwise keep the sandbox's servers from their ports. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        (type == SOCK_STREAM ? listen(fd, BACKLOG) : setsockopt(fd, IPPROTO_IP, IP_PKTINFO, &on, sizeof on)) <
            0)
        return -errno;
    return take_fd(&fd);
}

int capture_open_sockets(struct capture *capture, struct error *err)
{
    for (int i = CAPTURE_TCP; i <= CAPTURE_DNS; i++) {
        int type = i == CAPTURE_TCP ? SOCK_STREAM : SOCK_DGRAM;
        int fd = open_socket(type, i == CAPTURE_TCP ? CAPTURE_PORT : DNS_PORT);

        if (fd == -EADDRINUSE)
            fd = open_socket(type, 0);
        if (fd < 0)
            return error_system(err, fd, "make sockets in the sandbox's network");
        capture->fds[i] = fd;
    }
    return 0;
}
