#include "template/ready_command.h"

#include "base/memory.h"
#include "base/text.h"

/* Prints ":PORT" for each listening TCP and each bound UDP socket, or for those of "sport = :PORT". */
#define SS                                                                                                   \
    "ss() { cat /proc/net/tcp* /proc/net/udp* | while read -r _ own _ state _; do "                          \
    "case $state in 0A | 07) echo \":$((0x${own#*:}))\" ;; esac; done | grep -x \"${4:-.*}\"; }"

static const struct {
    const char *beginning, *program, *without_it;
} stand_ins[] = {
    {"[ -n \"$(ss -Htuln sport = :", "ss", SS},
    {"ss -tuln | grep :", "ss", SS},
    {"pgrep ", "pgrep", "pgrep() { grep -qsE -e \"$1\" /proc/[0-9]*/comm; }"},
    /* The pipe that follows would hide that it is missing. */
    {"curl -s -o /dev/null -w ", "curl", "exec curl"},
};

char *ready_command_adapt(const char *command)
{
    /* The stand-in for pgrep knows no options. */
    for (size_t i = 0; i < ARRAY_SIZE(stand_ins) && !text_after(command, "pgrep -"); i++)
        if (text_after(command, stand_ins[i].beginning))
            return xasprintf("command -v %s >/dev/null || %s; %s", stand_ins[i].program,
                             stand_ins[i].without_it, command);
    return xstrdup(command);
}
