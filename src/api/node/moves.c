#include "api/node/moves.h"

#include "sandbox/moves.h"
#include "sandbox/notice.h"
#include "sandbox/parcel.h"
#include "sandbox/parking.h"

struct step {
    int (*take)(struct step *step);
    struct sandbox *sandbox;
    const char *id, *parcel, *ticket, *reason, *notice;
    json_t *answer; /* NULL for an empty reply */
    struct error *err;
    int result;
};

static void run_step(void *argument)
{
    struct step *step = argument;

    step->result = step->take(step);
}

/* In a fiber of its own, so that it is seen through although the gateway goes away. */
static int perform(struct request *request, struct step step, struct error *err)
{
    struct task task = {0};

    step.err = err;
    task_start(&task, run_step, &step);
    task_join_always(&task);
    if (step.result == -EREMOTEIO)
        return err->code = -EINPROGRESS;
    return step.result
               ?: replied(step.answer ? http_reply_json(request->http, 200, step.answer)
                                      : http_reply_empty(request->http, 204));
}

static int find(const struct request *request, struct sandbox **ret, struct error *err)
{
    const char *id = buffer_text(&request->path_name);

    return (*ret = registry_find(id)) ? 0 : error_set(err, -ENOENT, "sandbox \"%.100s\" was not found", id);
}

static int read_text(struct request *request, const char *name, const char **ret, struct error *err)
{
    *ret = "";
    if ((!request->body && request_read_json(request, err) < 0) ||
        json_field_string(request->body, name, ret, err) < 0)
        return err->code;
    return **ret ? 0 : error_set(err, -EINVAL, "%s is missing", name);
}

static int read_parcel(struct request *request, const char **ret, struct error *err)
{
    if (read_text(request, "parcel", ret, err) < 0)
        return err->code;
    return digest_is_valid(*ret)
               ? 0
               : error_set(err, -EINVAL, "parcel must be a digest, as a departure gives it");
}

int handle_presence(struct request *request, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;

    return find(request, &sandbox, err) ?: check_sandbox_is_here(sandbox, err) ?: replied(http_reply_empty(request->http, 204));
}

static int give_notice(struct step *step)
{
    json_t *notice = NULL;
    int r = notice_write(step->sandbox, &notice, step->err);

    if (r == 0)
        step->answer = json_pack("{so}", "notice", notice);
    return r;
}

int handle_give_notice(struct request *request, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;

    return find(request, &sandbox, err)
               ?: perform(request, (struct step){give_notice, .sandbox = sandbox}, err);
}

static int take_notice(struct step *step)
{
    return notice_follow(step->notice, step->err);
}

int handle_take_notice(struct request *request, struct error *err)
{
    struct step step = {.take = take_notice};

    return read_text(request, "notice", &step.notice, err) ?: perform(request, step, err);
}

static int depart(struct step *step)
{
    const struct passage *passage = &step->sandbox->options.passage;
    int r = sandbox_depart(step->sandbox, step->err);

    if (r == 0)
        step->answer = json_pack("{ss sO}", "ticket", passage->ticket, "parcel", passage->parcel);
    return r;
}

int handle_depart(struct request *request, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;

    return find(request, &sandbox, err) ?: perform(request, (struct step){depart, .sandbox = sandbox}, err);
}

static int arrive(struct step *step)
{
    char ticket[TICKET_SIZE];
    int r = sandbox_arrive(step->id, step->parcel, ticket, step->err);

    if (r == 0)
        step->answer = json_pack("{ss}", "ticket", ticket);
    return r;
}

int handle_arrival(struct request *request, struct error *err)
{
    struct step step = {.take = arrive};

    if (read_text(request, "id", &step.id, err) < 0 || read_parcel(request, &step.parcel, err) < 0)
        return err->code;
    if (!id_is_valid(step.id, SANDBOX_ID_SIZE))
        return error_set(err, -EINVAL, "id must be a sandbox's");
    return perform(request, step, err);
}

static int settle(struct step *step)
{
    return sandbox_settle(step->sandbox, step->ticket, step->err);
}

int handle_settle(struct request *request, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;
    const char *ticket;

    return read_text(request, "ticket", &ticket, err) ?: find(request, &sandbox, err)
               ?: perform(request, (struct step){settle, .sandbox = sandbox, .ticket = ticket}, err);
}

static int discard(struct step *step)
{
    _auto_sandbox_ struct sandbox *sandbox = registry_find(step->id);

    return sandbox ? sandbox_discard(sandbox, step->ticket, step->err) : 0;
}

int handle_discard(struct request *request, struct error *err)
{
    struct step step = {discard, .id = buffer_text(&request->path_name)};

    return read_text(request, "ticket", &step.ticket, err) ?: perform(request, step, err);
}

static int park(struct step *step)
{
    return sandbox_park(step->sandbox, step->reason, step->err);
}

int handle_park(struct request *request, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = NULL;
    const char *reason;

    return read_text(request, "reason", &reason, err) ?: find(request, &sandbox, err) ?: perform(request, (struct step){park, .sandbox = sandbox, .reason = reason}, err);
}

static int unpark(struct step *step)
{
    sandboxes_unpark();
    return 0;
}

int handle_unpark(struct request *request, struct error *err)
{
    return perform(request, (struct step){.take = unpark}, err);
}

static int delete_parcel(struct step *step)
{
    return parcel_delete(step->parcel, step->err);
}

int handle_delete_parcel(struct request *request, struct error *err)
{
    struct step step = {.take = delete_parcel};

    return read_parcel(request, &step.parcel, err) ?: perform(request, step, err);
}
