#include "cli/client/foreground.h"

#include "base/fiber.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/client/console.h"
#include "cli/client/input.h"
#include "cli/client/output.h"
#include "cli/client/signals.h"
#include "cli/client/terminal.h"

#include <signal.h>

struct attachment {
    const struct foreground *foreground;
    struct remote_process process;
    bool has_pty;

    struct task output, input, signals;
    /* The first of the three tasks to know the result sets it. */
    struct waiters settled;
    bool is_settled;
    bool has_ended;
    int result;
    struct error *err;
};

static int add_variable(struct foreground *foreground, const char *word)
{
    if (!*word || strchr(word, '='))
        return command_add_pair(&foreground->command, "--env", word, &foreground->environment);

    const char *value = getenv(word);
    if (!value)
        return GO_ON;

    _auto_free_ char *pair = xasprintf("%s=%s", word, value);
    return add_variable(foreground, pair);
}

int foreground_option(struct foreground *foreground, int option, char **argv)
{
    switch (option) {
    case 'u':
        foreground->user = optarg;
        return GO_ON;
    case 'w':
        foreground->workdir = optarg;
        return GO_ON;
    case 'e':
        return add_variable(foreground, optarg);
    case 't':
    case OPTION_NO_TTY:
        foreground->tty = option == 't' ? TTY_ALWAYS : TTY_NEVER;
        return GO_ON;
    case 'i': /* Input is always passed on, but fingers know "-it". */
        return GO_ON;
    default:
        return command_common_option(&foreground->command, option, argv);
    }
}

static bool wants_pty(const struct foreground *foreground)
{
    if (foreground->tty != TTY_AUTO)
        return foreground->tty == TTY_ALWAYS;
    return !foreground->command.json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

static json_t *start_request(const struct foreground *foreground, bool has_pty)
{
    static char *const login_shell[] = {"/bin/bash", "-l", NULL};
    char *const *words = foreground->words[0] ? foreground->words : login_shell;
    json_t *arguments = json_array(), *environment = json_object();

    for (size_t i = 1; words[i]; i++)
        json_array_append_new(arguments, json_text(words[i]));
    if (has_pty)
        json_object_set_new(environment, "TERM", json_text(getenv("TERM") ?: "xterm"));
    if (has_pty && getenv("COLORTERM"))
        json_object_set_new(environment, "COLORTERM", json_text(getenv("COLORTERM")));
    if (foreground->environment)
        json_object_update(environment, foreground->environment);

    return json_pack("{s{so so so so*} so* sb}", "process", "cmd", json_text(words[0]), "args", arguments,
                     "envs", environment, "cwd", foreground->workdir ? json_text(foreground->workdir) : NULL,
                     "pty", has_pty ? remote_process_pty(terminal_size()) : NULL, "stdin",
                     has_pty || !console_has_no_input());
}

static void settle(struct attachment *attachment, int result, const struct error *err)
{
    if (attachment->is_settled)
        return;
    attachment->is_settled = true;
    attachment->result = result;
    if (result < 0)
        *attachment->err = *err;
    waiters_wake(&attachment->settled);
}

static void show_output(void *argument)
{
    struct attachment *attachment = argument;
    struct error err;
    const struct foreground *foreground = attachment->foreground;
    int r = foreground->if_not_found && !foreground->command.json
                ? output_explain_not_found(&attachment->process, foreground->if_not_found, &err)
                : 1;

    if (r > 0)
        r = output_show(&attachment->process, foreground->command.json, &err);
    attachment->has_ended = r == 0;
    settle(attachment, r < 0 ? r : attachment->process.status, &err);
}

static void forward_input(void *argument)
{
    struct attachment *attachment = argument;
    struct error err;
    int r = input_forward(&attachment->process, attachment->has_pty, &err);

    if (r < 0)
        settle(attachment, r, &err);
}

static void forward_signals(void *argument)
{
    struct attachment *attachment = argument;
    int64_t grace_ms = attachment->foreground->grace_ms;
    struct error err;

    for (int signal; (signal = signals_wait()) > 0;) {
        if (signal == SIGWINCH) {
            if (attachment->has_pty)
                remote_process_resize(&attachment->process, terminal_size(), &err);
            continue;
        }
        if (grace_ms > 0)
            fiber_limit_time(grace_ms);

        /* An interactive shell ignores SIGTERM, and would keep the terminal raw. */
        int r = remote_process_signal(&attachment->process,
                                      attachment->has_pty && signal == SIGTERM ? SIGHUP : signal, &err);
        if (r < 0 && r != -ENOENT)
            break;
    }
    settle(attachment, EXIT_BY_SIGNAL + signals_last_ending(), &err);
}

static int attend(struct attachment *attachment)
{
    waiters_init(&attachment->settled);
    if (attachment->has_pty)
        terminal_make_raw();
    task_start(&attachment->output, show_output, attachment);
    task_start(&attachment->signals, forward_signals, attachment);
    if (attachment->has_pty || !console_has_no_input())
        task_start(&attachment->input, forward_input, attachment);

    while (!attachment->is_settled)
        waiters_wait_always(&attachment->settled);

    task_stop(&attachment->input);
    task_stop(&attachment->signals);
    task_stop(&attachment->output);
    if (attachment->has_pty && !attachment->foreground->command.json &&
        (!attachment->has_ended || attachment->process.status > EXIT_BY_SIGNAL))
        terminal_leave_modes();
    terminal_restore();
    return attachment->result;
}

static int explain_lost_command(const struct remote_process *process, struct error *err)
{
    const struct remote_sandbox *sandbox = process->sandbox;
    _auto_json_ json_t *description = NULL;
    struct error ignored;
    int r =
        console_reader_left() ? 0 : remote_sandbox_control(sandbox, "GET", "", NULL, &description, &ignored);
    const json_t *tripwire = json_object_get(description, "tripwire");

    if (r == -ENOENT) {
        cli_fail("sandbox %s ended before the command did: %s", sandbox->id,
                 strstr(ignored.message, "the tripwire") ?: "it was killed, or its time ran out");
        return EXIT_BY_SIGNAL + SIGKILL;
    }
    if (tripwire)
        return error_set(err, -EHOSTDOWN, "the tripwire \"%.150s\" froze sandbox %s, since %.200s",
                         reply_text(tripwire, "rule"), sandbox->id, reply_text(tripwire, "cause"));
    if (text_equal(reply_text(description, "state"), "paused"))
        return error_set(err, -EHOSTDOWN,
                         "sandbox %s was paused before the command ended, on request or because its time ran "
                         "out: \"hutch resume %s\" lets it go on",
                         sandbox->id, sandbox->id);
    /* Nothing else would stop a command such as `yes`, since the server goes on draining its output. */
    remote_process_signal(process, SIGHUP, &ignored);
    return err->code;
}

static int start(struct remote_process *process, const struct remote_sandbox *sandbox, json_t *request,
                 struct error *err)
{
    struct task watch = {0};

    task_start(&watch, signals_abandon_start, fiber_current());

    int r = remote_process_start(process, sandbox, request, err);
    task_stop(&watch);
    fiber_clear_cancel();
    return r;
}

int foreground_run(struct foreground *foreground, struct remote_sandbox *sandbox, struct error *err)
{
    struct attachment attachment = {.foreground = foreground, .has_pty = wants_pty(foreground), .err = err};
    struct remote_process *process = &attachment.process;

    if (signals_last_ending())
        return EXIT_BY_SIGNAL + signals_last_ending();
    sandbox->user = foreground->user;

    int r = start(process, sandbox, start_request(foreground, attachment.has_pty), err);
    /* A start that the server has not refused may have happened, though no answer came. */
    foreground->may_have_run = r != -EREMOTEIO && r != -ENOENT && r != -EKEYREJECTED;
    if (r < 0 && signals_last_ending())
        r = EXIT_BY_SIGNAL + signals_last_ending();
    else if (r < 0)
        error_prepend(err, "cannot start the command");
    else if ((r = attend(&attachment)) < 0)
        r = explain_lost_command(process, err);
    else if (attachment.has_ended && strchr(process->ending, '(')) /* A reason, such as lack of memory. */
        cli_fail("the command ended with %s", process->ending);
    remote_process_close(process);
    return r;
}
