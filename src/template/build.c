#include "template/build.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/teams.h"
#include "store/documents.h"
#include "template/builder.h"

#define KEPT_OF_A_TEMPLATE 50
/* Each holds its order, and a fiber. */
#define STARTED_OF_A_TEAM_MAX 256

static const char *const status_names[] = {"waiting", "building", "ready", "error"};

struct list builds = LIST_INIT(builds);
struct waiters build_ended = WAITERS_INIT(build_ended);
static uint64_t running_count;
static bool is_closed;

const char *build_status_name(enum build_status status)
{
    return status_names[status];
}

struct build *build_find(const char *id)
{
    list_for_each (struct build, build, &builds, link)
        if (text_equal(build->id, id))
            return build;
    return NULL;
}

struct build *build_latest(const char *template_id)
{
    for (struct list *link = builds.previous; link != &builds; link = link->previous)
        if (text_equal(container_of(link, struct build, link)->template_id, template_id))
            return container_of(link, struct build, link);
    return NULL;
}

bool template_is_being_built(const char *template_id)
{
    list_for_each (struct build, build, &builds, link)
        if (build->order && text_equal(build->template_id, template_id))
            return true;
    return false;
}

bool builds_are_running(const char *team)
{
    list_for_each (struct build, build, &builds, link)
        if (build->order && text_equal(json_get_text(build->record, "team"), team))
            return true;
    return false;
}

static struct build *add(const char *id, json_t *record)
{
    struct build *build = xcalloc(1, sizeof *build);

    text_copy(build->id, sizeof build->id, id);
    text_copy(build->template_id, sizeof build->template_id, json_get_text(record, "template_id"));
    build->record = record;
    list_append(&builds, &build->link);
    return build;
}

static void set_failed(struct build *build, const char *message)
{
    build->status = BUILD_FAILED;
    json_object_set_new(
        build->record, "reason",
        json_pack("{so ss}", "message", json_text(message), "step", *build->step ? build->step : "base"));
}

static void forget(struct build *build)
{
    _auto_free_ struct build *owned = build;
    struct error err;

    list_remove(&build->link);
    json_decref(build->record);
    if (store_delete_document(LEDGER_BUILDS, build->id, &err) < 0)
        log_error("%s", err.message);
}

/* One that a tag stands for is kept, however old. */
static struct build *find_surplus(const char *template_id)
{
    struct build *oldest = NULL;
    size_t count = 0;

    list_for_each (struct build, build, &builds, link) {
        if (!text_equal(build->template_id, template_id) || build->order)
            continue;

        _auto_template_ struct sandbox_template *version = template_by_id(build->id);
        if ((!version || version->offers == 0) && count++ == 0)
            oldest = build;
    }
    return count > KEPT_OF_A_TEMPLATE ? oldest : NULL;
}

int build_register(const char *team, const char *name, json_t *tags, json_t *limits,
                   char ret_id[BUILD_ID_SIZE], struct error *err)
{
    static int64_t latest_ms;
    char template_id[CATALOG_ID_SIZE];

    if (catalog_note_build(team, name, template_id, err) < 0)
        return err->code;
    for (struct build *old; (old = find_surplus(template_id));)
        forget(old);
    random_uuid(ret_id);
    latest_ms = MAX_OF(clock_unix_ms(), latest_ms + 1);

    const struct catalog_entry *entry = catalog_find(team, template_id);
    _auto_json_ json_t *record = json_pack("{ss ss ss sO sO sI}", "template_id", template_id, "team", team,
                                           "name", entry ? entry->name : name, "tags", tags, "limits", limits,
                                           "created_at_ms", (json_int_t)latest_ms);
    if (store_put_document(LEDGER_BUILDS, ret_id, json_incref(record), false, err) < 0)
        return err->code;
    add(ret_id, take_pointer(&record));
    return 0;
}

static bool is_of_recipe(const struct build *build)
{
    return json_object_get(build->order, "recipe");
}

/*
 * Teams take turns, so that one's long queue holds up no other. A recipe waits only for another build of
 * itself, since the builds that have the places may be waiting for it.
 */
static bool goes_before(const struct build *other, const struct build *build)
{
    if (!other->order || is_of_recipe(other) != is_of_recipe(build))
        return false;
    if (is_of_recipe(build))
        return other->status == BUILD_RUNNING && text_equal(other->template_id, build->template_id);
    return other->status == BUILD_WAITING && other->team->last_build_turn < build->team->last_build_turn;
}

static bool must_wait(const struct build *build)
{
    if (!is_of_recipe(build) && running_count >= this_server->config.builds.max_parallel)
        return true;
    list_for_each (struct build, other, &builds, link)
        if (goes_before(other, build))
            return true;
    return false;
}

static int wait_for_place(struct build *build, struct error *err)
{
    static uint64_t turns;

    if (must_wait(build))
        build_say(build, LOG_LEVEL_INFO, "waiting for %s",
                  is_of_recipe(build) ? "the build of it that is under way"
                                      : "other builds to end (build.max_parallel)");
    while (must_wait(build))
        if (waiters_wait(&build_ended) < 0)
            return error_set(err, -ECANCELED, "the build was cancelled");
    running_count++;
    build->status = BUILD_RUNNING;
    build->team->last_build_turn = ++turns;
    /* There may be a place left for one that has let this go first. */
    waiters_wake(&build_ended);
    return 0;
}

static void report_failure(struct build *build, int64_t deadline_ms, const struct error *err,
                           const struct buffer *last_output)
{
    const char *cause = build->cancelled_because
                            ?: clock_monotonic_ms() >= deadline_ms
                               ? "the build took longer than build.timeout"
                               : NULL;
    struct cursor output = cursor_trim(buffer_cursor(last_output));
    _auto_buffer_ struct buffer message = {0};

    if (cause)
        buffer_printf(&message, "%s%s%s", cause, *build->doing ? ", at " : "", build->doing);
    else
        buffer_add_text(&message, err->message);
    build_say(build, LOG_LEVEL_ERROR, "%s", buffer_text(&message));
    log_warn("cannot build the template %s: %s", json_get_text(build->record, "name"), buffer_text(&message));
    if (output.size > 0)
        buffer_add_text(&message, "\n");
    for (uint8_t byte; cursor_u8(&output, &byte);)
        buffer_add_u8(&message, byte ?: ' ');
    set_failed(build, buffer_text(&message));
}

static void run(void *argument)
{
    struct build *build = argument;
    _auto_buffer_ struct buffer last_output = {0};
    int64_t deadline_ms = NEVER;
    struct error err;

    build->fiber = fiber_current();
    if (build->cancelled_because)
        fiber_cancel(build->fiber);

    int r = wait_for_place(build, &err);
    if (r == 0) {
        fiber_set_deadline(deadline_ms =
                               clock_monotonic_ms() + (int64_t)this_server->config.builds.timeout_ms);
        r = builder_run(build, &last_output, &err);
        running_count--;
    }
    if (r < 0)
        report_failure(build, deadline_ms, &err, &last_output);
    json_object_set_new(build->record, "finished_at_ms", json_integer(clock_unix_ms()));
    if (store_put_document(LEDGER_BUILDS, build->id, json_incref(build->record), false, &err) < 0)
        log_error("%s", err.message);
    build->status = r < 0 ? BUILD_FAILED : BUILD_READY;
    build->fiber = NULL;
    json_decref(take_pointer(&build->order));
    json_decref(take_pointer(&build->progress));
    buffer_free(&build->unfinished_line);
    waiters_wake(&build_ended);
}

static size_t count_started(const char *team)
{
    size_t count = 0;

    list_for_each (struct build, build, &builds, link)
        count += build->order && text_equal(json_get_text(build->record, "team"), team);
    return count;
}

int build_start(const char *id, json_t *order, struct error *err)
{
    struct build *build = build_find(id);

    if (!build || is_closed)
        return error_set(err, -ENOENT, "build \"%.100s\" was not found", id);
    if (build->order || build->status != BUILD_WAITING)
        return error_set(err, -EALREADY, "build \"%s\" has been started before: request another", id);
    if (count_started(json_get_text(build->record, "team")) >= STARTED_OF_A_TEAM_MAX) {
        error_write(err, -EUSERS, "a team may have %d builds that run or wait: try again later",
                    STARTED_OF_A_TEAM_MAX);
        set_failed(build, err->message);
        return err->code;
    }
    build->team = team_find(json_get_text(build->record, "team"));
    build->order = json_incref(order);
    build->progress = json_object();
    fiber_spawn(run, build);
    return 0;
}

static void interrupt(struct build *build, const char *why)
{
    build->cancelled_because = why;
    if (build->fiber)
        fiber_cancel(build->fiber);
    if (!build->order && build->status == BUILD_WAITING)
        set_failed(build, why);
}

void build_cancel(const char *id, const char *why)
{
    struct build *build = build_find(id);

    if (build)
        interrupt(build, why);
    while ((build = build_find(id)) && build->order)
        waiters_wait_always(&build_ended);
}

void builds_delete(const char *template_id)
{
    char id[BUILD_ID_SIZE];

    for (struct build *build; (build = build_latest(template_id));) {
        text_copy(id, sizeof id, build->id);
        if (build->order)
            build_cancel(id, "the template was deleted");
        else
            forget(build);
    }
}

int builds_open(struct error *err)
{
    _auto_json_ json_t *records = json_object();
    json_t *record;
    const char *id;

    if (store_read_documents(LEDGER_BUILDS, records, err) < 0)
        return err->code;
    json_object_foreach (records, id, record) {
        struct build *build = add(id, json_incref(record));
        _auto_template_ struct sandbox_template *version = template_by_id(id);

        if (json_object_get(record, "reason"))
            build->status = BUILD_FAILED;
        else if (json_object_get(record, "finished_at_ms") || (version && version->offers > 0))
            build->status = BUILD_READY;
        else
            set_failed(build, "the server stopped before the build had ended: start it again");
        if (!catalog_find(json_get_text(record, "team"), build->template_id))
            forget(build);
    }
    return 0;
}

void builds_close(void)
{
    is_closed = true;
    for (bool any = true; any;) {
        any = false;
        list_for_each (struct build, build, &builds, link) {
            any |= build->order != NULL;
            interrupt(build, "the server stopped before the build had ended: start it again");
        }
        if (any)
            waiters_wait_always(&build_ended);
    }
}
