/* Dockerfiles, read as BuildKit reads them. No I/O: the text is hostile, and all that it can cost is bounded.
 */
#pragma once

#include "base/json.h"

#define DOCKERFILE_SIZE_MAX MIB
/* Of a request with one in it, since JSON may take six bytes for one. */
#define BUILD_ORDER_SIZE_MAX (6 * DOCKERFILE_SIZE_MAX + MIB)
/* Where the "script" of a "run" action must be written. */
#define DOCKERFILE_SCRIPT_PATH "/dev/shm/hutch-script"

struct dockerfile_stage {
    char *from;     /* the expanded name of an image or template, "scratch", or NULL */
    int from_stage; /* -1 unless it starts from an earlier stage */
    char *name;     /* in lower case, or NULL */
    unsigned line;
    char *text;     /* the FROM line as shown */
    bool is_needed; /* by the target */

    size_t first, end; /* its instructions after FROM */
};

struct dockerfile {
    struct dockerfile_stage *stages;
    size_t count;
    size_t target;
    size_t step_count; /* instructions of the needed stages, FROMs included */
    json_t *images;    /* every name that needed stages use in FROM or COPY --from, but "scratch" */
    bool uses_context;

    struct instruction *instructions;
    size_t instruction_count;
    json_t *args;    /* what the caller gave */
    json_t *globals; /* the ARGs before the first FROM */
    char escape;
};

/*
 * `args` is an object of strings, or NULL. A `target` that is NULL or "" means the last stage. A stage needs
 * only stages before it. What is not supported is refused as "line N: ...".
 */
int dockerfile_parse(struct cursor text, json_t *args, const char *target, struct dockerfile *ret,
                     struct error *err);
/* Takes a zeroed one too. */
void dockerfile_free(struct dockerfile *file);

/*
 * `settings` comes in as what the stage starts from, and is changed to what it ends with. Any of its fields
 * may be absent: {"env": {}, "user": "", "workdir": "", "shell": [], "cmd": [], "entrypoint": [], "labels":
 * {}}.
 * A stage other than the target may add "args", which those that start from it inherit.
 *
 * There is one action for each instruction after FROM: an object with "line", "text" and a "kind" of
 *   "none"    perhaps with a "note" for the log
 *   "run"     "argv", "env", "user" ("" is root), "workdir" ("" is /), and perhaps "script"
 *   "folder"  "path", "user"
 *   "copy"    "from" (absent: the context; an integer: a stage; a string: an image or template), "sources"
 *             (clean, relative patterns; "." is the root), "inline" ([{"name", "content"}]), "to" (absolute,
 * with a final "/" if a folder was meant), "owner", "mode" ("" or octal), "unpack"
 */
int dockerfile_actions(const struct dockerfile *file, size_t stage, json_t *settings, json_t **ret_actions,
                       struct error *err);

/* Expands only $NAME and ${NAME...}. Quotes and backslashes stay as they are. */
int expand_variables(const char *text, const json_t *env, struct buffer *out, struct error *err);
