#include "api/recorder.h"

#include "api/e2b/envd.h"
#include "api/failure.h"
#include "audit/flood.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/unheard.h"
#include <limits.h>

#define PATHS_MAX 1000
#define NAME_SIZE_MAX 1024

json_t *recorder_facts(struct request *request)
{
    return request->facts ?: (request->facts = json_object());
}

void recorder_note_path(struct request *request, const char *user, const char *path)
{
    json_t *facts = recorder_facts(request);
    _auto_json_ json_t *text = json_bytes(cursor_of(path, strnlen(path, PATH_MAX)));

    if (!json_object_get(facts, "paths"))
        json_object_update_new(facts, json_pack("{so s[]}", "user", json_text(user), "paths"));

    json_t *paths = json_object_get(facts, "paths");
    if (!json_equal(text, json_array_get(paths, json_array_size(paths) - 1)))
        json_array_append(paths, text);
    /* An upload may have any number of files. */
    if (json_array_size(paths) == PATHS_MAX)
        recorder_event(request, request->route->action);
}

static struct audit_event take_event(struct request *request, const char *type)
{
    json_t *data = take_pointer(&request->facts) ?: json_object();
    struct audit_event event = {.team = request->team, .type = type, .actor = request->actor, .data = data};

    if (request->sandbox)
        event = sandbox_event(request->sandbox, type, request->actor, data);
    if (request->key)
        event.key = request->key->id;
    else if (request->route->scope == SCOPE_TRAFFIC || request->route->scope == SCOPE_PUBLIC)
        event.key = NULL; /* It may be a stranger. */
    event.call = &request->call;
    return event;
}

void recorder_event(struct request *request, const char *type)
{
    audit_record(take_event(request, type));
}

void recorder_reword_failure(struct request *request, const char *message)
{
    json_object_set_new(recorder_facts(request), "error", json_string(message));
}

/* A message may quote what was sent, and that may be a secret in the wrong place. */
static const char *safe_message(const struct request *request, const struct error *failure)
{
    if (json_object_get(request->facts, "error"))
        return json_get_text(request->facts, "error");
    return text_after(request->route->path, "/secrets") && failure->code == -ENOENT
               ? "no secret has that name"
               : failure->message;
}

static void note_failure(struct request *request, const struct error *failure)
{
    json_object_update_new(recorder_facts(request),
                           json_pack("{si so}", "status", status_of_error(failure), "error",
                                     json_text(safe_message(request, failure))));
}

static void note_object(struct request *request)
{
    static const char *const of_templates[] = {"target", "tags", "size", "public"};
    const char *name =
        request->path_name.size > 0 ? buffer_text(&request->path_name) : json_get_text(request->body, "name");
    json_t *facts = recorder_facts(request);

    if (*name)
        json_object_set_new(facts, "name", json_bytes(cursor_of(name, strnlen(name, NAME_SIZE_MAX))));
    if (request->volume && query_get(&request->query, "path"))
        json_object_set_new(facts, "paths", json_pack("[o]", json_text(query_get(&request->query, "path"))));
    for (size_t i = 0; i < ARRAY_SIZE(of_templates) && text_after(request->route->action, "template."); i++)
        if (json_object_get(request->body, of_templates[i]))
            json_object_set(facts, of_templates[i], json_object_get(request->body, of_templates[i]));
}

static bool is_limit(const struct error *failure)
{
    return failure->code == -EUSERS || failure->code == -ENOSPC || failure->code == -EDQUOT;
}

void recorder_refusal(struct request *request, const struct error *why)
{
    bool is_of_key = request->key && why->code != -ENOENT;

    /* The rest is nobody's, and any stranger could fill the trail with it. */
    if (!is_of_key && !(request->team && is_limit(why)))
        return;
    request->team = request->team ?: request->key->team;
    request->actor = request->actor ?: "api-key";
    json_object_update_new(recorder_facts(request), json_pack("{ss? ss}", "method", request->route->method,
                                                              "route", request->route->path));
    note_failure(request, why);
    audit_record_within_rate(take_event(request, is_limit(why) ? "limit.request" : "access.denied"), 1);
    audit_settle();
}

void recorder_outcome(struct request *request, const struct error *failure)
{
    const char *action = request->route->action;

    if (request->is_audited || !action)
        return;
    request->is_audited = true;
    if (!request->facts && request->subject.size > 0)
        audit_set_text(recorder_facts(request), "subject", buffer_cursor(&request->subject));
    if (failure)
        note_failure(request, failure);
    else if (request->http->status >= 400)
        json_object_update_new(recorder_facts(request), json_pack("{si ss}", "status", request->http->status,
                                                                  "error", "it was refused"));
    /* A name that was not found may be a credential, given by mistake. */
    if (!failure || request->volume)
        note_object(request);

    if (failure && is_limit(failure)) {
        json_object_set_new(request->facts, "action", json_string(action));
        /* That a file found no room is the guest's word, on which no call may be left out. */
        if (request->port == ENVD_PORT)
            recorder_event(request, "limit.request");
        else
            audit_record_within_rate(take_event(request, "limit.request"), 1);
    } else if (request->route->scope == SCOPE_TRAFFIC) {
        audit_record_within_rate(take_event(request, action), 1);
    } else {
        recorder_event(request, action);
    }
    audit_settle();
}

void recorder_add_upload(struct request *request, struct cursor piece)
{
    struct excerpt *content = &request->run.output;

    if ((content->size += piece.size) <= request->server->config.audit.upload_size)
        buffer_add_cursor(&content->start, piece);
    else
        buffer_free(&content->start);
}

void recorder_end_upload(struct request *request, const char *path, bool has_metadata)
{
    _auto_(excerpt_free) struct excerpt content = request->run.output;
    uint64_t limit = request->server->config.audit.upload_size;
    _auto_buffer_ struct buffer user = {0};
    struct error ignored;

    request->run.output = (struct excerpt){0};
    if (limit == 0 || content.size > limit || envd_user(request, &user, &ignored) < 0)
        return;

    json_t *data = json_pack("{so so so*}", "user", json_text(buffer_text(&user)), "path", json_text(path),
                             "has_metadata", has_metadata ? json_true() : NULL);
    struct audit_event event = sandbox_event(request->sandbox, "file.content", request->actor, data);
    event.call = &request->call;
    event.output = excerpt_finish(&content, 0, data);
    audit_record(event);
    audit_settle(); /* Or an upload of many files would pile them up in memory. */
}

const char *recorder_run(struct request *request)
{
    if (!*request->run.id)
        random_name(request->run.id, sizeof request->run.id);
    return request->run.id;
}

static struct audit_event take_end(struct request *request, const char *type)
{
    json_object_set_new(recorder_facts(request), "run", json_string(request->run.id));

    struct audit_event event = take_event(request, type);
    event.due = request->run.id;
    return event;
}

void recorder_begin_run(struct request *request, const char *type, const char *end_type)
{
    request->run.end_type = end_type;
    request->run.since_ms = clock_monotonic_ms();
    request->is_audited = true;
    json_object_set_new(recorder_facts(request), "run", json_string(recorder_run(request)));
    recorder_event(request, type);
    audit_owe(take_end(request, end_type));
    audit_settle();
}

void recorder_leave_run(struct request *request)
{
    int64_t since_ms = clock_unix_ms() - (clock_monotonic_ms() - request->run.since_ms);

    if (!request->run.end_type)
        return;
    unheard_await(request->sandbox, take_end(request, take_pointer(&request->run.end_type)), since_ms,
                  &request->run.output);
}

/* A cell's plots are in its output. */
static size_t output_kept(const struct request *request)
{
    const struct audit_config *config = &request->server->config.audit;

    return request->port == INTERPRETER_PORT && config->output_size > 0 ? config->cell_output_size
                                                                        : config->output_size;
}

void recorder_add_output(struct request *request, struct cursor bytes)
{
    excerpt_add(&request->run.output, bytes, output_kept(request));
}

void recorder_end_run(struct request *request, const struct error *failure)
{
    if (!request->run.end_type)
        return;

    json_t *facts = recorder_facts(request);
    json_object_set_new(facts, "duration_ms", json_integer(clock_monotonic_ms() - request->run.since_ms));
    if (failure)
        json_object_set_new(
            facts, "error",
            json_text(failure->code == -ECANCELED ? "the client left" : safe_message(request, failure)));

    struct cursor output = excerpt_finish(&request->run.output, output_kept(request), facts);
    struct audit_event event = take_end(request, take_pointer(&request->run.end_type));
    event.output = output;
    audit_record(event);
    audit_settle();
}
