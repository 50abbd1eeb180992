#include "guest/operations.h"

#include "guest/agent.h"

static const struct operation *const operations[] = {
    [GUEST_START] = &start_operation,
    [GUEST_ATTACH] = &attach_operation,
    [GUEST_LIST] = &list_operation,
    [GUEST_INPUT] = &input_operation,
    [GUEST_CLOSE_INPUT] = &close_input_operation,
    [GUEST_SIGNAL] = &signal_operation,
    [GUEST_RESIZE] = &resize_operation,
    [GUEST_AWAIT] = &await_operation,
    [GUEST_WATCH_EXECS] = &watch_execs_operation,
    [GUEST_STAT] = &stat_operation,
    [GUEST_MAKE_DIR] = &make_dir_operation,
    [GUEST_MOVE] = &move_operation,
    [GUEST_LIST_DIR] = &list_dir_operation,
    [GUEST_REMOVE] = &remove_operation,
    [GUEST_READ] = &read_operation,
    [GUEST_WRITE] = &write_operation,
    [GUEST_WATCH] = &watch_operation,
    [GUEST_WATCHER_ADD] = &watcher_add_operation,
    [GUEST_WATCHER_POLL] = &watcher_poll_operation,
    [GUEST_WATCHER_REMOVE] = &watcher_remove_operation,
    [GUEST_DIAL] = &dial_operation,
    [GUEST_CONFINE] = &confine_operation,
    [GUEST_SETTLE] = &settle_operation,
    [GUEST_COMPARE] = &compare_operation,
};

const struct operation *operation_find(uint8_t number)
{
    if (number == GUEST_REPORT)
        return duties.report;
    return number < ARRAY_SIZE(operations) ? operations[number] : NULL;
}
