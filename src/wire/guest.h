/* What the host asks of the agent, and what comes back. Decoded strings point into the frame. */
#pragma once

#include "wire/frame.h"

/* An END with this errno means that the named user does not exist. */
#define EUNKNOWNUSER ENOKEY

enum guest_operation {
    /* request, and the DATA that follows */
    GUEST_START = 1,       /* command; STARTED, output, EXITED */
    GUEST_ATTACH = 2,      /* process_request; the same */
    GUEST_LIST = 3,        /* none; PROCESS for each */
    GUEST_INPUT = 4,       /* process_request; the host sends BYTES, then FINISH */
    GUEST_CLOSE_INPUT = 5, /* process_request */
    GUEST_SIGNAL = 6,      /* process_request */
    GUEST_RESIZE = 7,      /* process_request */
    GUEST_AWAIT = 8,       /* await_request; STARTED, EXCERPT for each piece that is wanted, EXITED */
    GUEST_WATCH_EXECS =
        9,             /* none; STARTED with told:u64 if it was watching already, then EXECUTION for ever */
    GUEST_REPORT = 10, /* only a pod's. is_halted:u8; BYTES with cpu_ns:u64, memory:u64 and cache:u64 */

    GUEST_STAT = 16,           /* file_request, as all down to the watchers; ENTRY */
    GUEST_MAKE_DIR = 17,       /* ENTRY */
    GUEST_MOVE = 18,           /* ENTRY */
    GUEST_LIST_DIR = 19,       /* ENTRY for each */
    GUEST_REMOVE = 20,         /* none */
    GUEST_READ = 21,           /* ENTRY, then BYTES */
    GUEST_WRITE = 22,          /* the host sends BYTES, then FINISH; ENTRY */
    GUEST_WATCH = 23,          /* STARTED, then EVENT for ever */
    GUEST_WATCHER_ADD = 24,    /* none; `name` names it */
    GUEST_WATCHER_POLL = 25,   /* EVENT for each since the last poll */
    GUEST_WATCHER_REMOVE = 26, /* none */

    GUEST_DIAL = 32, /* port:u32; STARTED, then BYTES and FINISH both ways */

    GUEST_CONFINE = 48, /* a folder's path; it becomes the agent's root */
    GUEST_SETTLE = 49,  /* settlement; ENTRY */
    GUEST_COMPARE = 50, /* two folders' paths, and that of their template; DIFFERENCE for each */
};

static inline size_t window_for(unsigned operation)
{
    return operation == GUEST_DIAL ? DIAL_WINDOW : CALL_WINDOW;
}

enum guest_data {
    DATA_BYTES = 1,
    DATA_STARTED = 2, /* pid:u32 and the run for a process, else empty */
    DATA_STDOUT = 3,
    DATA_STDERR = 4,
    DATA_TERMINAL = 5,
    DATA_EXITED = 6,      /* command_exit */
    DATA_PROCESS = 7,     /* pid:u32, command */
    DATA_ENTRY = 8,       /* file_entry */
    DATA_EVENT = 9,       /* file_event */
    DATA_DIFFERENCE = 10, /* difference */
    DATA_EXCERPT = 11,    /* offset:u64, and the output from there. The last is empty, at the output's end */
    DATA_EXECUTION = 12,  /* see execution.h */
};

/* Lists of strings are each followed by a NUL. */
struct command {
    const char *request_id; /* if not empty, a repeat attaches to the first run */
    const char *user;
    const char *cwd;
    const char *tag;
    struct cursor arguments;    /* the program first */
    struct cursor sandbox_envs; /* NAME=value */
    struct cursor envs;         /* the same, and these win */
    uint64_t timeout_ms;        /* 0: none */
    uint32_t columns;
    uint32_t rows;
    bool has_terminal;
    bool has_stdin;
    const char
        *run; /* its name in the audit trail. Unlike a pid, it is known beforehand and never used again */
};

struct command_exit {
    uint32_t code;
    uint32_t signal; /* 0 if it exited by itself */
    bool timed_out;
    bool killed_on_request;
    bool out_of_memory; /* said only by an agent with a kernel of its own, where the host cannot tell */
    uint64_t ago_ms;
};

/* Waits for a command's end without slowing it, and gives only the start and the end of its output. */
struct await_request {
    const char *run;
    uint64_t heard; /* the host has so many bytes already */
    uint64_t start_size;
    uint64_t end_size;
};

struct process_request {
    uint32_t pid; /* 0: the one with the tag */
    const char *tag;
    uint32_t signal;
    uint32_t columns;
    uint32_t rows;
    bool replay; /* attach from the oldest output kept */
};

struct file_request {
    const char *user;
    const char *path;
    const char *name;       /* a move's destination, or a watcher's name */
    struct cursor metadata; /* key, NUL, value, NUL, and so on */
    uint64_t offset;
    uint64_t length;
    uint32_t depth;
    bool recursive;
    bool with_entries;
};

/* A symlink is described by its target, if that exists. */
struct file_entry {
    const char *path;
    const char *owner;
    const char *group;
    const char *link_text; /* both empty unless it is a symlink */
    const char *link_target;
    struct cursor metadata;
    uint64_t size;
    uint64_t modified_ms;
    uint32_t mode; /* st_mode */
    uint32_t uid;
    uint32_t gid;
    uint64_t accessed_ms;
    uint64_t changed_ms;
};

/* Before "UID:GID", in place of a user's name. */
#define NUMERIC_USER "#"
#define UNCHANGED UINT32_MAX

/* A file's owner and mode, after which it is put on disk. */
struct settlement {
    const char *path;
    uint32_t uid;
    uint32_t gid;
    uint32_t mode;
};

struct difference {
    const char *path;
    uint32_t mode_before; /* both 0 where it does not exist */
    uint32_t mode_after;
    bool content_differs;
};

enum file_change {
    FILE_CREATED = 1,
    FILE_WRITTEN,
    FILE_REMOVED,
    FILE_RENAMED,
    FILE_CHMODDED
};

struct file_event {
    uint32_t change;
    const char *name;
    struct cursor entry; /* an encoded file_entry, or empty */
};

/* A NULL string is encoded as an empty one. */
void command_encode(struct buffer *out, const struct command *command);
bool command_decode(struct cursor in, struct command *ret);
void command_exit_encode(struct buffer *out, const struct command_exit *exit);
bool command_exit_decode(struct cursor in, struct command_exit *ret);
void await_request_encode(struct buffer *out, const struct await_request *request);
bool await_request_decode(struct cursor in, struct await_request *ret);
void process_request_encode(struct buffer *out, const struct process_request *request);
bool process_request_decode(struct cursor in, struct process_request *ret);
void file_request_encode(struct buffer *out, const struct file_request *request);
bool file_request_decode(struct cursor in, struct file_request *ret);
void file_entry_encode(struct buffer *out, const struct file_entry *entry);
bool file_entry_decode(struct cursor in, struct file_entry *ret);
void file_event_encode(struct buffer *out, const struct file_event *event);
bool file_event_decode(struct cursor in, struct file_event *ret);
void settlement_encode(struct buffer *out, const struct settlement *settlement);
bool settlement_decode(struct cursor in, struct settlement *ret);
void difference_encode(struct buffer *out, const struct difference *difference);
bool difference_decode(struct cursor in, struct difference *ret);
