#include "base/fiber.h"
#include "base/text.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/client/output.h"

#define POLL_MS 250

static const char usage[] =
    "usage: hutch logs [OPTION]... ID [PID]\n"
    "Prints what happened in a sandbox. With PID, prints the output kept of that command, until it ends.\n\n"
    "  -f, --follow            go on until the sandbox ends\n" COMMON_USAGE;

struct logs {
    struct command command;
    const char *id;
    uint64_t pid;
    bool follow;
    char last_seq[24];
};

static void add_word(struct buffer *line, const char *before, const char *word)
{
    buffer_add_text(line, before);
    text_add_printable(line, cursor_of_string(word));
}

static int print_entry(const json_t *entry, struct error *err)
{
    _auto_buffer_ struct buffer line = {0};
    const char *name;
    json_t *value;

    add_word(&line, "", reply_text(entry, "timestamp"));
    add_word(&line, " ", reply_text(entry, "level"));
    add_word(&line, " ", reply_text(entry, "message"));
    json_object_foreach (json_object_get(entry, "fields"), name, value) {
        if (json_is_string(value) && !text_equal(name, "seq")) {
            add_word(&line, " ", name);
            add_word(&line, "=", json_string_value(value));
        }
    }
    buffer_add_text(&line, "\n");
    return console_write(STDOUT_FILENO, buffer_cursor(&line), err);
}

static int print_new_entries(struct logs *logs, const struct remote_sandbox *sandbox, struct error *err)
{
    for (;;) {
        _auto_json_ json_t *entries = NULL;
        json_t *entry;
        size_t i;

        int r = remote_sandbox_read_log(sandbox, logs->last_seq, &entries, err);
        if (r < 0 || json_array_size(entries) == 0)
            return r;
        json_array_foreach (entries, i, entry) {
            const char *seq = reply_text(json_object_get(entry, "fields"), "seq");

            /* Without a new number, the same page would come for ever. */
            if (!*seq || text_equal(seq, logs->last_seq) ||
                !text_copy(logs->last_seq, sizeof logs->last_seq, seq))
                return error_set(err, -EPROTO, "the server does not number its log: is it a hutch server?");
            r = logs->command.json ? console_write_json(json_incref(entry), err) : print_entry(entry, err);
            if (r < 0)
                return r;
        }
    }
}

static int show_sandbox_log(struct command *command, struct error *err)
{
    struct logs *logs = container_of(command, struct logs, command);
    struct remote_sandbox sandbox;
    int r;

    if ((r = remote_sandbox_name(&command->server, logs->id, &sandbox, err)) < 0 ||
        (r = print_new_entries(logs, &sandbox, err)) < 0)
        return r;
    for (bool more = logs->follow; more && r == 0;) {
        fiber_sleep(POLL_MS);
        more = !remote_sandbox_is_gone(&sandbox);
        r = print_new_entries(logs, &sandbox, err);
    }
    return r == -ENOENT ? 0 : r;
}

static int show_process_output(struct command *command, struct error *err)
{
    struct logs *logs = container_of(command, struct logs, command);
    struct remote_sandbox sandbox;
    _auto_process_ struct remote_process process = {0};

    int r = remote_sandbox_open(&command->server, logs->id, &sandbox, err);
    if (r < 0)
        return r;
    if ((r = remote_process_replay(&process, &sandbox, (uint32_t)logs->pid, err)) < 0 ||
        (r = output_show(&process, command->json, err)) < 0) {
        error_prepend(err, "cannot show the output of process %u", (unsigned)logs->pid);
        return r;
    }
    if (!command->json)
        cli_fail("process %u ended with %s", process.pid, *process.ending ? process.ending : "exit status 0");
    return 0;
}

int command_logs(int argc, char **argv)
{
    static const struct option options[] = {{"follow", no_argument, NULL, 'f'}, COMMON_OPTIONS};
    struct logs logs = {.command.usage = usage};

    for (int option, status; (option = getopt_long(argc, argv, ":fh", options, NULL)) != -1;) {
        if (option == 'f')
            logs.follow = true;
        else if ((status = command_common_option(&logs.command, option, argv)) != GO_ON)
            return status;
    }
    if (optind == argc || argc - optind > 2)
        return cli_wrong_call(usage, "logs needs the id of a sandbox, and at most a process id after it");
    logs.id = argv[optind];

    const char *pid = argv[optind + 1];
    if (pid && (!text_to_u64(cursor_of_string(pid), &logs.pid) || logs.pid == 0 || logs.pid > INT32_MAX))
        return cli_wrong_call(usage, "\"%s\" is not a process id: \"hutch logs ID\" shows them", pid);
    return command_perform(&logs.command, pid ? show_process_output : show_sandbox_log);
}
