#include "api/gate.h"

#include "audit/flood.h"
#include "base/memory.h"
#include "base/text.h"
#include "rules/pattern.h"
#include "sandbox/approvals.h"
#include "sandbox/audited.h"
#include "sandbox/oversight.h"
#include "sandbox/tripwires.h"

#define SUBJECT_SHOWN 200

struct action {
    struct question question;
    const struct rule *(*judge)(struct rulebooks both, const struct action *action);
    const char *paths[2];
    bool is_whole_tree;
};

static int deny(const struct request *request, const struct question *question, const struct rule *rule,
                struct error *err)
{
    json_t *facts = json_pack("{ss ss}", "kind", question->kind, "rule", rule->text);

    audit_set_text(facts, "subject", question->subject);
    audit_record(sandbox_event(request->sandbox, "rule.deny", request->actor, facts));
    return error_set(err, -EPERM, "the %s \"%.*s\" is denied by the rule \"%.200s\"", question->kind,
                     (int)text_start(question->subject, SUBJECT_SHOWN).size, question->subject.data,
                     rule->text);
}

static int pass(struct request *request, struct action *action, struct error *err)
{
    const struct rule *rule = action->judge(rules_of(request->sandbox), action);

    if (ruling(rule) == RULE_ASK) {
        action->question.rule = rule->text;
        action->question.actor = request->actor;
        http_cancel_on_hangup(request->http);
        socket_read_ahead(request->http->connection->socket, true);

        int r = approval_await(request->sandbox, &action->question, err);
        socket_read_ahead(request->http->connection->socket, false);
        if (r < 0 || check_not_frozen_by_tripwire(request->sandbox, err) < 0)
            return err->code;
        /* The rules may have changed meanwhile. */
        rule = action->judge(rules_of(request->sandbox), action);
    }
    return ruling(rule) == RULE_DENY ? deny(request, &action->question, rule, err) : 0;
}

static const struct rule *judge_text(struct rulebooks both, const struct action *action)
{
    return judge_command(both, action->question.subject);
}

static bool is_shell(const char *program)
{
    const char *name = text_after(program, "/usr/bin/") ?: text_after(program, "/bin/") ?: program;

    return text_equal(name, "bash") || text_equal(name, "sh");
}

/* The SDKs send each command as the script of a shell. */
static void add_command_text(struct cursor arguments, struct buffer *out)
{
    struct cursor rest = arguments;
    bool has_options = cursor_string(&rest, &(const char *){NULL}) && is_shell((const char *)arguments.data);
    const char *word;

    while (has_options && cursor_string(&rest, &word) && *word == '-' &&
           word[1 + strspn(word + 1, "celux")] == '\0') {
        if (strchr(word, 'c'))
            arguments = rest;
    }
    while (cursor_string(&arguments, &word))
        buffer_printf(out, "%s%s", word, arguments.size > 0 ? " " : "");
}

static json_t *list_strings(struct cursor strings, const char *stop_at)
{
    json_t *list = json_array();

    for (const char *text; cursor_string(&strings, &text);)
        json_array_append_new(list, json_bytes(cursor_of(text, strcspn(text, stop_at))));
    return list;
}

int gate_command(struct request *request, const struct command *command, struct error *err)
{
    _auto_buffer_ struct buffer text = {0}, identity = {0};

    if (!rulebooks_have(rules_of(request->sandbox), TOPIC_COMMAND))
        return 0;
    add_command_text(command->arguments, &text);
    buffer_add_blob(&identity, command->arguments);
    buffer_add_blob(&identity, command->envs);
    buffer_add_string(&identity, command->user);
    buffer_add_string(&identity, command->cwd);

    _auto_json_ json_t *details =
        json_pack("{so so so so sb}", "command", list_strings(command->arguments, ""), "user",
                  json_text(command->user), "cwd", json_text(command->cwd), "variables",
                  list_strings(command->envs, "="), "terminal", command->has_terminal);
    return pass(request,
                &(struct action){.question = {.kind = "command",
                                              .subject = buffer_cursor(&text),
                                              .details = details,
                                              .identity = buffer_cursor(&identity)},
                                 .judge = judge_text},
                err);
}

int gate_cell(struct request *request, const char *code, struct error *err)
{
    _auto_buffer_ struct buffer identity = {0};

    if (!rulebooks_have(rules_of(request->sandbox), TOPIC_COMMAND))
        return 0;
    json_write(&identity, request->body);

    _auto_json_ json_t *details =
        json_pack("{sO? sO?}", "language", json_object_get(request->body, "language"), "context",
                  json_object_get(request->body, "context_id"));
    return pass(request,
                &(struct action){.question = {.kind = "cell",
                                              .subject = cursor_of_string(code),
                                              .details = details,
                                              .identity = buffer_cursor(&identity)},
                                 .judge = judge_text},
                err);
}

static const struct rule *judge_paths(struct rulebooks both, const struct action *action)
{
    return rule_stricter(judge_write(both, action->paths[0], action->is_whole_tree),
                         action->paths[1] ? judge_write(both, action->paths[1], action->is_whole_tree)
                                          : NULL);
}

/* Only the guest knows the user's home for sure, and where links lead. */
static char *whole_path(const char *user, const char *path)
{
    _auto_buffer_ struct buffer joined = {0}, normal = {0};
    struct cursor name = cursor_of(user, strcspn(user, ":"));

    if (*path != '/' && (cursor_equals(name, "root") || cursor_equals(name, "0") || name.size == 0))
        buffer_add_text(&joined, "/root/");
    else if (*path != '/')
        buffer_printf(&joined, "/home/%.*s/", (int)name.size, name.data);
    buffer_printf(&joined, "%s/.", text_equal(path, "~") ? "" : text_after(path, "~/") ?: path);
    path_add_normal(&normal, buffer_cursor(&joined));
    return buffer_take_text(&normal);
}

int gate_file_call(struct request *request, enum guest_operation operation, const struct file_request *file,
                   struct error *err)
{
    const char *verb = operation == GUEST_WRITE      ? "write"
                       : operation == GUEST_MAKE_DIR ? "mkdir"
                       : operation == GUEST_MOVE     ? "move"
                       : operation == GUEST_REMOVE   ? "remove"
                                                     : NULL;

    if (!verb || !rulebooks_have(rules_of(request->sandbox), TOPIC_WRITE))
        return 0;

    _auto_free_ char *path = whole_path(file->user, file->path),
                     *destination = operation == GUEST_MOVE ? whole_path(file->user, file->name) : NULL;
    _auto_free_ char *subject =
        operation == GUEST_WRITE
            ? xstrdup(path)
            : xasprintf("%s %s%s%s", verb, path, destination ? " to " : "", destination ?: "");
    _auto_json_ json_t *details =
        json_pack("{ss so so* so}", "operation", verb, "path", json_text(path), "destination",
                  destination ? json_text(destination) : NULL, "user", json_text(file->user));
    _auto_buffer_ struct buffer identity = {0};

    json_write(&identity, details);
    return pass(request,
                &(struct action){.question = {.kind = "write",
                                              .subject = cursor_of_string(subject),
                                              .details = details,
                                              .identity = buffer_cursor(&identity)},
                                 .judge = judge_paths,
                                 .paths = {path, destination},
                                 .is_whole_tree = operation == GUEST_MOVE || operation == GUEST_REMOVE},
                err);
}
