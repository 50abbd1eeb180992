#include "warden/tiers/gvisor/bundle.h"

#include "base/memory.h"

#include <inttypes.h>

#define GUEST_TOOLS "/.hutch"
#define OPEN_FILES_MAX 65536

/* A container's, with NET_RAW and the agent's own, both of which it keeps from commands. */
static json_t *describe_capabilities(void)
{
    static const char names[] =
        "CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETGID SETUID SETPCAP NET_BIND_SERVICE "
        "SYS_CHROOT AUDIT_WRITE SETFCAP NET_RAW WAKE_ALARM";
    json_t *list = json_array();

    for (struct cursor rest = cursor_of_string(names), name; cursor_field(&rest, ' ', &name);)
        json_array_append_new(list, json_sprintf("CAP_%.*s", (int)name.size, name.data));
    return json_pack("{sO sO so}", "bounding", list, "effective", list, "permitted", list);
}

static void add_mount(json_t *mounts, const char *type, const char *source, const char *path,
                      const char *option)
{
    json_array_append_new(mounts, json_pack("{ss ss so s[s]}", "type", type, "source", source, "destination",
                                            json_text(path), "options", option));
}

static json_t *describe_mounts(const struct launch *launch)
{
    _auto_free_ char *shared_size = xasprintf("size=%" PRIu64, launch->limits->memory / 2);
    json_t *mounts = json_array();

    add_mount(mounts, "tmpfs", "shm", "/dev/shm", shared_size);
    /* runsc skips a type that it does not know. With nothing here, it would cover /tmp with memory. */
    add_mount(mounts, "nothing", "none", "/tmp", "rw");
    add_mount(mounts, "bind", BUNDLE_TOOLS, GUEST_TOOLS, "ro");
    for (size_t i = 0; i < launch->attachment_count; i++) {
        _auto_free_ char *source = xasprintf(BUNDLE_ATTACHED, i);
        const struct attachment *attachment = &launch->attachments[i];
        bool is_writable = attachment->kind == ATTACH_VOLUME ||
                           (attachment->kind == ATTACH_SHARE && attachment->mode != SHARE_READ_ONLY);

        add_mount(mounts, "bind", source, attachment->path, is_writable ? "rw" : "ro");
    }
    return mounts;
}

void bundle_write(const struct launch *launch, const char *agent, struct buffer *out)
{
    _auto_json_ json_t *process = json_pack("{s{si si} s[o] ss so s[{ss si si}]}", "user", "uid", 0, "gid", 0,
                                            "args", json_sprintf(GUEST_TOOLS "/%s/hutch-agent", agent), "cwd",
                                            "/", "capabilities", describe_capabilities(), "rlimits", "type",
                                            "RLIMIT_NOFILE", "hard", OPEN_FILES_MAX, "soft", OPEN_FILES_MAX);
    _auto_json_ json_t *bundle =
        json_pack("{ss ss s{ss} sO so s{s[{ss ss}]}}", "ociVersion", "1.0.2", "hostname", "sandbox", "root",
                  "path", BUNDLE_ROOT, "process", process, "mounts", describe_mounts(launch), "linux",
                  "namespaces", "type", "network", "path", "/proc/self/ns/net");

    json_write(out, bundle);
}
