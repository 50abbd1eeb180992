/* In a microVM: passes on what a reader of its own tells. That stays when the call ends, and is saved with
 * the rest. */
#include "base/file.h"
#include "guest/exec_reader.h"
#include "guest/loop.h"
#include "guest/operations.h"
#include "wire/execution.h"

#include <sys/prctl.h>
#include <sys/socket.h>

static int reader_fd = -1;
static uint64_t told;

/* We cannot answer the gate ourselves, since we stand still until a command has passed it. */
static int start_reader(struct error *err)
{
    static const char *const mounts[] = {"/", "/dev", "/dev/shm"};
    _auto_close_ int gate = exec_gate_open(err);
    int ends[2], r;

    if (gate < 0)
        return gate;
    for (size_t i = 0; i < ARRAY_SIZE(mounts); i++)
        if ((r = exec_gate_add_mount(gate, mounts[i])) < 0)
            return error_system(err, r, "watch the programs in %s", mounts[i]);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make a socket");

    _auto_close_ int ours = ends[0], its = ends[1];
    pid_t pid = fork();
    if (pid == 0) {
        fd_close_others((int[]){gate, its}, 2);
        prctl(PR_SET_NAME, EXEC_READER_NAME);
        if (chdir("/proc") == 0)
            exec_reader_run(gate, its, -1);
        _exit(EXIT_SUCCESS);
    }
    reader_fd = pid < 0 ? -1 : take_fd(&ours);
    return pid < 0 ? error_errno(err, "start the reader of programs") : 0;
}

static int execs_open(struct call *call, struct cursor request, struct error *err)
{
    uint64_t count = htole64(told);
    bool was_watching = reader_fd >= 0;

    if (!was_watching && start_reader(err) < 0)
        return err->code;
    told = was_watching ? told : 0;
    call_send(call, DATA_STARTED, cursor_of(&count, was_watching ? sizeof count : 0));
    return CALL_CONTINUES;
}

static int execs_step(struct call *call, struct error *err)
{
    uint8_t message[EXECUTION_SIZE_MAX];

    while (reader_fd >= 0 && call_can_send(call, sizeof message) && loop_ready(reader_fd, POLLIN)) {
        ssize_t n = recv(reader_fd, message, sizeof message, MSG_DONTWAIT);

        if (n < 0)
            break;
        if (n == 0) {
            close_fd(&reader_fd);
            break;
        }
        call_send(call, DATA_EXECUTION, cursor_of(message, (size_t)n));
        told++;
    }
    return reader_fd < 0 ? CALL_DONE : CALL_CONTINUES;
}

const struct operation watch_execs_operation = {
    .state_size = sizeof(struct call), .open = execs_open, .step = execs_step};
