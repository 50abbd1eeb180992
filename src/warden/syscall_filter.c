#include "warden/syscall_filter.h"

#include "base/file.h"
#include "base/memory.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define AS_BINARY_TREE 2

static void note(struct filter_builder *builder, int result)
{
    if (builder->failure == 0 && result < 0)
        builder->failure = result;
}

void filter_begin(struct filter_builder *builder, int default_errno)
{
    *builder = (struct filter_builder){
        .context = seccomp_init(default_errno ? SCMP_ACT_ERRNO(default_errno) : SCMP_ACT_ALLOW)};
    note(builder, builder->context
                      ? seccomp_attr_set(builder->context, SCMP_FLTATR_CTL_OPTIMIZE, AS_BINARY_TREE)
                      : -ENOMEM);
    note(builder, seccomp_attr_set(builder->context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
}

void filter_add_conditional(struct filter_builder *builder, uint32_t action, const char *name, unsigned count,
                            const struct scmp_arg_cmp *conditions)
{
    int number = seccomp_syscall_resolve_name(name);

    if (number >= 0)
        note(builder, seccomp_rule_add_array(builder->context, action, number, count, conditions));
}

void filter_add(struct filter_builder *builder, uint32_t action, const char *names)
{
    for (struct cursor list = cursor_of_string(names), word; cursor_field(&list, ' ', &word);) {
        _auto_free_ char *name = xmemdup(word.data, word.size);

        filter_add_conditional(builder, action, name, 0, NULL);
    }
}

int filter_finish(struct filter_builder *builder, struct buffer *ret_program, struct error *err)
{
    _auto_close_ int fd = memfd_create("filter", MFD_CLOEXEC);

    note(builder, fd < 0 ? -errno : seccomp_export_bpf(builder->context, fd));
    if (builder->failure == 0)
        note(builder, lseek(fd, 0, SEEK_SET) < 0 ? -errno : fd_read_all(fd, MIB, ret_program));
    seccomp_release(builder->context);
    return builder->failure < 0 ? error_system(err, builder->failure, "compile the seccomp filter") : 0;
}

int filter_install(const struct buffer *program)
{
    struct sock_fprog filter = {(unsigned short)(program->size / sizeof(struct sock_filter)),
                                (struct sock_filter *)program->data};

    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) < 0 ? -errno : 0;
}
