#include "guest/chores/chores.h"

#include "base/text.h"

#include <limits.h>
#include <stdio.h>

static const struct chore {
    const char *name, *usage;
    int least, most;
    int (*run)(char **arguments, struct error *err);
} chores[] = {
    {"pack-changes", "BEFORE AFTER", 2, 2, chore_pack_changes},
    {"place-layer", "ROOT MAX_BYTES MAX_FILES", 3, 3, chore_place_layer},
    {"pack-copy", "[--keep-links] [--as-root] [--no-times] ROOT PATTERN...", 2, INT_MAX, chore_pack_copy},
    {"place-copy", "DEST OWNER MODE", 3, 3, chore_place_copy},
    {"place-text", "DEST OWNER MODE NAME", 4, 4, chore_place_text},
    {"make-folder", "PATH USER", 2, 2, chore_make_folder},
    {"add-user", "NAME [sudo]", 1, 2, chore_add_user},
    {"welcome", "", 0, 0, chore_welcome},
    {"print-ids", "ROOT USER", 2, 2, chore_print_ids},
    {"send-files", "ROOT", 1, 1, chore_send_files},
};

static int run(const char *name, int count, char **arguments, struct error *err)
{
    for (const struct chore *chore = chores; chore < chores + ARRAY_SIZE(chores); chore++)
        if (text_equal(chore->name, name))
            return count < chore->least || count > chore->most
                       ? error_set(err, -EINVAL, "usage: %s %s", name, chore->usage)
                       : chore->run(arguments, err);
    return error_set(err, -EINVAL, "the agent has no chore '%s'", name);
}

int chore_run(int argc, char **argv)
{
    _auto_buffer_ struct buffer line = {0};
    struct error err;

    umask(022);
    if (run(argc > 1 ? argv[1] : "", argc - 2, argv + MIN_OF(argc, 2), &err) >= 0)
        return EXIT_SUCCESS;
    text_add_printable(&line, cursor_of_string(err.message));
    dprintf(STDERR_FILENO, "%s\n", buffer_text(&line));
    return EXIT_FAILURE;
}
