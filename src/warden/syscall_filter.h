/* Seccomp filters: compiled once with libseccomp, installed many times without it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <seccomp.h>

#define SOCKET_TYPE_MASK 0xF

struct filter_builder {
    scmp_filter_ctx context;
    int failure; /* the first; so rules need no checking one by one */
};

/* What no rule matches fails with that errno, or with 0 is allowed. */
void filter_begin(struct filter_builder *builder, int default_errno);
/* `names` is separated by spaces. Those that this architecture or libseccomp lacks are skipped. */
void filter_add(struct filter_builder *builder, uint32_t action, const char *names);
void filter_add_conditional(struct filter_builder *builder, uint32_t action, const char *name, unsigned count,
                            const struct scmp_arg_cmp *conditions);
int filter_finish(struct filter_builder *builder, struct buffer *ret_program, struct error *err);

#define filter_add_if(builder, action, name, ...)                                                            \
    filter_add_conditional(builder, action, name, ARRAY_SIZE(((struct scmp_arg_cmp[]){__VA_ARGS__})),        \
                           (struct scmp_arg_cmp[]){__VA_ARGS__})

/* Needs CAP_SYS_ADMIN or no_new_privs. Returns 0 or -errno. */
int filter_install(const struct buffer *program);
