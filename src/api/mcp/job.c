#include "api/mcp/job.h"

#include "api/mcp/target.h"
#include "api/mcp/tools.h"
#include "base/base64.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"

#define RUNNING_OF_A_SESSION_MAX 16
#define RUNNING_OF_A_TEAM_MAX 256
#define ENDED_OF_A_SESSION_MAX 32
#define ENDED_MAX 4096
#define ENDED_SIZE_MAX (128 * MIB)
#define PRINTED_SIZE_MAX (16 * MIB)

struct list jobs = LIST_INIT(jobs);

struct job *job_ref(struct job *job)
{
    job->references++;
    return job;
}

void job_unref(struct job **variable)
{
    struct job *job = take_pointer(variable);

    if (!job || --job->references > 0)
        return;
    session_unref(&job->caller.session);
    setup_free(&job->caller.setup);
    json_decref(job->arguments);
    json_decref(job->sandbox);
    json_decref(job->images);
    json_decref(job->approvals);
    buffer_free(&job->path);
    buffer_free(&job->subject);
    buffer_free(&job->output.kept);
    buffer_free(&job->remarks);
    explicit_bzero(job, sizeof *job);
    free(job);
}

static void drop(struct job *job)
{
    if (list_empty(&job->link))
        return;
    list_remove(&job->link);
    job_unref(&job);
}

static size_t weight_of(const struct job *job)
{
    const char *name;
    json_t *value;
    size_t weight = job->output.kept.capacity + job->subject.size + base64_size(job->images_size);

    json_object_foreach (job->arguments, name, value)
        weight += json_string_length(value);
    return weight;
}

/* Those whose end nobody has heard go last. */
static void drop_old_ones(const struct session *session)
{
    size_t count = 0, own = 0, size = 0;

    list_for_each (struct job, job, &jobs, link) {
        count += job->has_ended;
        own += job->has_ended && job->caller.session == session;
        size += job->has_ended ? weight_of(job) : 0;
    }
    for (int round = 0; round < 2; round++) {
        list_for_each (struct job, job, &jobs, link) {
            bool is_own = job->caller.session == session;

            if (!job->has_ended || (round == 0 && !job->end_was_reported) ||
                (count <= ENDED_MAX && size <= ENDED_SIZE_MAX && (!is_own || own <= ENDED_OF_A_SESSION_MAX)))
                continue;
            count--;
            own -= is_own;
            size -= weight_of(job);
            drop(job);
        }
    }
}

static int perform(struct job *job, struct error *err)
{
    struct task renewal = {0};

    if (job->tool->needs_sandbox) {
        if (target_prepare(job, err) < 0)
            return err->code;
        task_start(&renewal, target_keep_awake, job);
    }

    int r = job->is_cancelled ? -ECANCELED : job->tool->work(job, err);
    task_stop(&renewal);
    return r;
}

static void run(void *argument)
{
    _auto_job_ struct job *job = argument;
    struct error err = {0};

    job->fiber = fiber_current();
    int r = job->is_cancelled ? -ECANCELED : perform(job, &err);
    if (r < 0) {
        job->has_failed = true;
        remark_add(&job->remarks, "%s", r == -ECANCELED ? "it was stopped" : err.message);
    }
    job->fiber = NULL;
    job->has_ended = true;
    job->caller.session->running_jobs--;
    job->caller.session->used_at_ms = clock_unix_ms();
    explicit_bzero(job->caller.key, sizeof job->caller.key);
    waiters_wake(&job->ended);
    drop_old_ones(job->caller.session);
}

static int check_room(const struct session *session, struct error *err)
{
    size_t of_team = 0;

    if (session->running_jobs >= RUNNING_OF_A_SESSION_MAX)
        return error_set(
            err, -EUSERS,
            "%d jobs are running, the most that a session may have: wait for one with get_output, "
            "or end one with stop_job",
            RUNNING_OF_A_SESSION_MAX);
    list_for_each (struct job, job, &jobs, link)
        of_team += !job->has_ended && text_equal(job->caller.session->team, session->team);
    if (of_team >= RUNNING_OF_A_TEAM_MAX)
        return error_set(err, -EUSERS, "%d jobs are running, the most that a team may have: try again later",
                         RUNNING_OF_A_TEAM_MAX);
    return 0;
}

int job_start(const struct caller *caller, const struct tool *tool, json_t *arguments, struct job **ret,
              struct error *err)
{
    if (check_room(caller->session, err) < 0)
        return err->code;

    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.references = 3, /* the list's, its fiber's and the caller's */
                        .caller = *caller,
                        .tool = tool,
                        .arguments = json_incref(arguments),
                        .since_ms = clock_unix_ms(),
                        .images = json_array(),
                        .approvals = json_array()};
    session_ref(caller->session)->running_jobs++;
    json_incref(caller->setup.terms);
    random_name(job->id, sizeof job->id);
    waiters_init(&job->ended);
    list_append(&jobs, &job->link);
    fiber_spawn(run, job);
    *ret = job;
    return 0;
}

int job_find(const struct session *session, const char *id, struct job **ret, struct error *err)
{
    list_for_each (struct job, job, &jobs, link) {
        if (job->caller.session == session && text_equal(job->id, id)) {
            *ret = job_ref(job);
            return 0;
        }
    }
    return error_set(err, -ENOENT,
                     "there is no job \"%.100s\": old ones are dropped, and all at a restart of the server. "
                     "status lists the rest",
                     id);
}

int job_await_end(struct job *job)
{
    int r = 0;

    while (!job->has_ended && r == 0)
        r = waiters_wait(&job->ended);
    return r;
}

void job_cancel(struct job *job)
{
    if (!job->is_cancelled && job->fiber && !job->turn)
        fiber_cancel(job->fiber);
    job->is_cancelled = true;
}

static struct job *first_of(const struct session *session)
{
    list_for_each (struct job, job, &jobs, link)
        if (job->caller.session == session)
            return job;
    return NULL;
}

void jobs_end(const struct session *session)
{
    list_for_each (struct job, job, &jobs, link)
        if (job->caller.session == session)
            job_cancel(job);
    while (first_of(session)) {
        _auto_job_ struct job *job = job_ref(first_of(session));

        job_cancel(job);
        while (!job->has_ended)
            waiters_wait_always(&job->ended);
        drop(job);
    }
}

int job_commit(struct job *job, struct job **ret, struct error *err)
{
    struct session *session = job->caller.session;
    _auto_lock_ struct lock *turn = lock_take(&session->turn);

    if (job->is_cancelled || list_empty(&session->link))
        return error_set(err, -ECANCELED, "the job was stopped");
    job->turn = take_pointer(&turn);
    *ret = job;
    return 0;
}

void job_end_commit(struct job **variable)
{
    struct job *job = take_pointer(variable);

    if (!job)
        return;
    lock_release(&job->turn);
    job->turn = NULL;
    if (job->is_cancelled)
        fiber_cancel(job->fiber);
}

const char *job_text(const struct job *job, const char *name)
{
    return json_get_text(job->arguments, name);
}

int64_t job_number(const struct job *job, const char *name, int64_t otherwise)
{
    const json_t *value = json_object_get(job->arguments, name);

    return json_is_number(value) ? (int64_t)json_number_value(value) : otherwise;
}

bool job_flag(const struct job *job, const char *name, bool otherwise)
{
    const json_t *value = json_object_get(job->arguments, name);

    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

int job_print(struct job *job, struct cursor bytes, struct error *err)
{
    transcript_add(&job->output, bytes);
    if (transcript_size(&job->output) > PRINTED_SIZE_MAX)
        return error_set(err, -EMSGSIZE, "it was stopped after printing %llu MiB: send its output to a file",
                         PRINTED_SIZE_MAX / MIB);
    return 0;
}

const char *image_type(struct cursor bytes)
{
    if (cursor_accept(&bytes, "\x89PNG\r\n\x1a\n"))
        return "image/png";
    if (cursor_accept(&bytes, "\xff\xd8\xff"))
        return "image/jpeg";
    if (cursor_accept(&bytes, "GIF87a") || cursor_accept(&bytes, "GIF89a"))
        return "image/gif";
    return cursor_accept(&bytes, "RIFF") && cursor_skip(&bytes, 4) && cursor_accept(&bytes, "WEBP")
               ? "image/webp"
               : NULL;
}

bool job_add_image(struct job *job, struct cursor bytes)
{
    _auto_buffer_ struct buffer data = {0};

    if (!image_type(bytes) || json_array_size(job->images) == IMAGES_MAX ||
        job->images_size + bytes.size > IMAGES_SIZE_MAX)
        return false;
    base64_encode(&data, bytes);
    job->images_size += bytes.size;
    json_array_append_new(job->images, json_pack("{ss ss ss}", "type", "image", "mimeType", image_type(bytes),
                                                 "data", buffer_text(&data)));
    return true;
}
