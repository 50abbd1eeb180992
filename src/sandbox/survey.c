#include "sandbox/survey.h"

#include "audit/change_list.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/audited.h"
#include "sandbox/body.h"
#include "sandbox/survey_trees.h"
#include "wire/side.h"

/* Each holds disk that no quota counts any more. */
#define WAITING_FOR_TEAM_MAX 256
#define WAIT_MS_MAX 300000
/* The same for memory: these machines still run, though cut off from everything. */
#define FLUSHING_MAX 8
#define FLUSH_MS 5000
#define CLOSING_MS (FLUSH_MS + 2000) /* within the 10 s in which the warden expects us to end */
#define GATHER_MS 100

struct survey {
    struct list link;
    struct snapshot *files;
    json_t *data;
    char due[SANDBOX_ID_SIZE];
    int64_t since_ms;
    bool ends_body;
};

static struct list waiting = LIST_INIT(waiting);
static struct waiters has_work = WAITERS_INIT(has_work);
static struct task reader;
static unsigned flushing;
static bool is_closed;

static struct audit_event event_of(const struct survey *survey)
{
    const struct snapshot *files = survey->files;

    return (struct audit_event){.team = files->team,
                                .type = "sandbox.changes",
                                .sandbox = files->sandbox_id,
                                .key = *files->options.key ? files->options.key : NULL,
                                .actor = "server",
                                .data = json_incref(survey->data),
                                .due = *survey->due ? survey->due : NULL};
}

/* `failure` may be NULL. */
static void finish(struct survey *survey, const char *failure)
{
    if (failure)
        json_object_set_new(survey->data, "error", json_text(failure));
    audit_record(event_of(survey));
    list_remove(&survey->link);
    snapshot_unref(&survey->files);
    json_decref(survey->data);
    free(survey);
}

/* The oldest, and those of its team that the same aide can read. Teams share none, since trees are hostile.
 */
static size_t choose_batch(struct survey *ret[SURVEY_TREES_MAX])
{
    const struct snapshot *first = NULL;
    size_t count = 0;

    list_for_each (struct survey, survey, &waiting, link) {
        const struct snapshot *files = survey->files;

        first = first ?: files;
        if (!text_equal(files->team, first->team) || files->isolation != first->isolation ||
            template_tree(files->from) != template_tree(first->from))
            continue;
        ret[count++] = survey;
        if (count == (isolation_is_machine(files->isolation) ? DISK_SLOTS - 1 : SURVEY_TREES_MAX))
            break;
    }
    return count;
}

static void read_batch(struct survey *const *batch, size_t count)
{
    _auto_(aide_stop) struct aide aide = {0};
    const struct snapshot *files[SURVEY_TREES_MAX] = {0};
    struct error err;

    for (size_t i = 0; i < count; i++)
        files[i] = batch[i]->files;

    int r = survey_trees_mount(&aide, files, count, &err);
    /* One disk that cannot be mounted must not hide the others. */
    if (r < 0 && count > 1 && !is_closed) {
        aide_stop(&aide);
        for (size_t i = 0; i < count; i++)
            read_batch(batch + i, 1);
        return;
    }
    for (size_t i = 0; i < count && (i == 0 || !aide.is_lost) && !is_closed; i++) {
        bool failed = r < 0 || survey_trees_read(&aide, i, files[i], batch[i]->data, &err) < 0;

        if (!is_closed)
            finish(batch[i], failed ? err.message : NULL);
    }
}

static void read_for_ever(void *unused)
{
    struct survey *batch[SURVEY_TREES_MAX];

    while (!is_closed) {
        size_t count = choose_batch(batch);
        int64_t waited_ms = count > 0 ? clock_monotonic_ms() - batch[0]->since_ms : 0;

        if (count == 0)
            waiters_wait(&has_work);
        else if (waited_ms < GATHER_MS)
            fiber_sleep(GATHER_MS - waited_ms);
        else if (waited_ms > WAIT_MS_MAX)
            finish(batch[0], "the files were not read: they had waited too long behind others");
        else
            read_batch(batch, count);
    }
}

static void enqueue(struct survey *survey)
{
    size_t of_team = 0;

    list_for_each (struct survey, other, &waiting, link)
        of_team += text_equal(other->files->team, survey->files->team);
    if (of_team >= WAITING_FOR_TEAM_MAX) {
        finish(survey, "the files were not read: too many of the team's were waiting");
        return;
    }
    survey->since_ms = clock_monotonic_ms();
    list_append(&waiting, &survey->link);
    if (!reader.fiber && !is_closed)
        task_start(&reader, read_for_ever, NULL);
    waiters_wake(&has_work);
}

static bool is_wanted(const char *team)
{
    return this_server->config.audit.changed_paths > 0 && !text_equal(team, HIDDEN_TEAM);
}

/* Takes the reference. */
static struct survey *survey_new(struct snapshot *files, const char *at)
{
    struct survey *survey = xcalloc(1, sizeof *survey);

    list_init(&survey->link);
    survey->files = files;
    survey->data = audit_describe_origin(files->from, files->isolation);
    json_object_set_new(survey->data, "at", json_string(at));
    return survey;
}

static void owe(struct survey *survey)
{
    random_name(survey->due, sizeof survey->due);
    audit_owe(event_of(survey));
}

void survey_snapshot(struct snapshot *snapshot)
{
    if (!is_wanted(snapshot->team))
        return;

    struct survey *survey = survey_new(snapshot_ref(snapshot), "snapshot");
    json_object_set_new(survey->data, "snapshot", snapshot_public_id(snapshot));
    owe(survey);
    enqueue(survey);
}

struct survey *survey_of_remains(const struct sandbox *sandbox)
{
    if (!is_wanted(sandbox->team))
        return NULL;

    struct survey *survey = survey_new(snapshot_new(sandbox), "end");
    if (!isolation_is_machine(sandbox->isolation))
        return survey;
    survey->ends_body = sandbox->channel && !sandbox->lost_because && flushing < FLUSHING_MAX;
    flushing += survey->ends_body;
    if (!survey->ends_body &&
        (sandbox->channel || !sandbox_is_paused(sandbox) || sandbox_has_kept_memory(sandbox)))
        json_object_set_new(survey->data, "may_lack_last_writes", json_true());
    return survey;
}

bool survey_ends_body(const struct survey *survey)
{
    return survey && survey->ends_body;
}

static void shelve(void *argument)
{
    struct survey *survey = argument;
    struct warden_request request = warden_request_for(WARDEN_SHELVE, survey->files->body);
    _auto_(warden_call_close) struct warden_call call;
    struct error err;

    text_copy(request.snapshot_id, sizeof request.snapshot_id, survey->files->id);
    warden_send(&call, request);
    if (warden_wait(&call, &err) == 0) {
        enqueue(survey);
        return;
    }
    body_destroy(survey->files->body);
    finish(survey, err.message);
}

/* Returns whether there is anything to read. */
static bool look_at_remains(struct survey *survey, const struct warden_reply *destroyed)
{
    if (destroyed->error.code == 0 && destroyed->remains == REMAINS_CHANGED)
        return true;

    const char *failure =
        destroyed->error.code < 0                   ? destroyed->error.message
        : survey->files->isolation == ISOLATION_POD ? "the pod tier's files cannot be read from outside"
        : destroyed->remains == REMAINS_NONE        ? "its files were lost"
        : destroyed->remains == REMAINS_IN_THE_WAY  ? "the files were not read: the storage pool was full"
                                                    : NULL;
    if (!failure)
        change_list_begin(survey->data, 0);
    *survey->files->id = '\0';
    finish(survey, failure);
    return false;
}

static void flush_and_destroy(void *argument)
{
    struct survey *survey = argument;
    struct warden_request request = warden_request_for(WARDEN_DESTROY, survey->files->body);
    _auto_(warden_call_close) struct warden_call flush, destroy;
    struct error err;

    warden_send(&flush, warden_request_for(WARDEN_FLUSH, survey->files->body));
    if (!warden_answers_within(&flush, FLUSH_MS) || flush.reply.error.code < 0)
        json_object_set_new(survey->data, "may_lack_last_writes", json_true());
    request.flags = WARDEN_KEEPS_FILES;
    warden_send(&destroy, request);
    if (warden_wait(&destroy, &err) < 0)
        log_error("%s", err.message);
    warden_wait(&flush, &err);
    flushing--;
    if (look_at_remains(survey, &destroy.reply))
        shelve(survey);
}

void survey_begin(struct survey *survey, const struct warden_reply *destroyed, bool waits)
{
    if (!survey || (!survey->ends_body && !look_at_remains(survey, destroyed)))
        return;
    owe(survey);

    void (*put_away)(void *) = survey->ends_body ? flush_and_destroy : shelve;
    if (waits)
        put_away(survey);
    else
        fiber_spawn(put_away, survey);
}

void surveys_close(void)
{
    is_closed = true;
    task_stop(&reader);
    /* A machine that was killed must not outlive the server. */
    for (int waited_ms = 0; flushing > 0 && waited_ms < CLOSING_MS; waited_ms += GATHER_MS) {
        fiber_clear_cancel();
        fiber_sleep(GATHER_MS);
    }
}
