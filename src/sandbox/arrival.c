#include "sandbox/moves.h"

#include "base/cpu.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/admission.h"
#include "sandbox/body.h"
#include "sandbox/cargo.h"
#include "sandbox/furnish.h"
#include "sandbox/history.h"
#include "sandbox/lifecycle.h"
#include "sandbox/oversight.h"
#include "sandbox/parking.h"
#include "sandbox/template_transit.h"

/* It is STARTING and fenced, and has no files yet. NULL on failure. */
static struct sandbox *read_description(const char *id, const json_t *description,
                                        enum sandbox_state *ret_state, struct error *err)
{
    _auto_template_ struct sandbox_template *from = NULL;
    _auto_(options_free) struct sandbox_options options = {0};
    enum isolation isolation;

    if (json_get_integer(description, "version") > MOVE_VERSION ||
        !isolation_parse(json_get_text(description, "isolation"), &isolation) ||
        !sandbox_state_parse(json_get_text(description, "state"), ret_state) ||
        options_decode(json_get_text(description, "options"), &options, err) < 0) {
        error_write(err, -ESTALE, "its parcel is of a newer hutch: upgrade this node");
        return NULL;
    }
    if (cpu_check_architecture(json_get_text(description, "cpu"), cpu_description(), err) < 0 ||
        template_from_description(json_object_get(description, "template"), &from, err) < 0)
        return NULL;

    struct sandbox *sandbox = sandbox_new(json_get_text(description, "team"), from, isolation, &options);
    struct passage *passage = &sandbox->options.passage;
    text_copy(sandbox->id, sizeof sandbox->id, id);
    text_copy(sandbox->access_token, sizeof sandbox->access_token,
              json_get_text(description, "access_token"));
    text_copy(sandbox->traffic_token, sizeof sandbox->traffic_token,
              json_get_text(description, "traffic_token"));
    sandbox->started_at_ms = json_get_integer(description, "started_at_ms");
    sandbox->end_at_ms = json_get_integer(description, "end_at_ms");
    sandbox->sent_bytes = json_get_integer(description, "sent_bytes");
    random_hex(passage->ticket, sizeof passage->ticket);
    passage->resumes_for_ms = json_get_integer(description, "resumes_for_ms");
    if (*ret_state == SANDBOX_HIBERNATED) {
        random_name(sandbox->hibernation, sizeof sandbox->hibernation);
        passage->needs = json_copy(json_object_get(description, "needs"));
        json_object_set_new(passage->needs, "hibernation", json_string(sandbox->hibernation));
    }
    return sandbox;
}

static int check_can_run(const struct sandbox *sandbox, struct error *err)
{
    const struct limits *own = &sandbox->options.limits, *most = &this_server->config.ceilings;
    const char *setting = own->millicpus > most->millicpus ? "cpus"
                          : own->memory > most->memory     ? "memory"
                          : own->disk > most->disk         ? "disk"
                          : own->pids > most->pids         ? "pids"
                                                           : NULL;

    if (!tier_is_available(this_server, sandbox->isolation))
        return error_set(err, -ESTALE, "the %s tier is not available here",
                         isolation_name(sandbox->isolation));
    if (setting)
        return error_set(err, -ESTALE, "its limit is above this node's sandbox.max_%s", setting);
    return *sandbox->hibernation ? memory_needs_check(sandbox->options.passage.needs, sandbox->isolation, err)
                                 : 0;
}

/* One that is too old to run again may still come, as it would have stayed. */
static int check_room(struct sandbox *sandbox, struct error *err)
{
    _auto_admission_ struct sandbox *admitted = NULL;

    if (check_room_for_one_more(err) < 0)
        return err->code;
    return sandbox->options.passage.resumes_for_ms && admission_begin(sandbox, &admitted, err) == -EUSERS
               ? -EUSERS
               : 0;
}

/* The parcel is stored last, since a copy that has one is whole. */
static int take_in(struct sandbox *sandbox, struct parcel *parcel, enum sandbox_state state,
                   struct error *err)
{
    /* So that it need not wait for its template once it is settled. */
    if (template_bring(sandbox->from, err) < 0 ||
        template_furnish(sandbox->from, sandbox->isolation, err) < 0 ||
        cargo_receive(sandbox, parcel, json_object_get(parcel->description, "sizes"), err) < 0 ||
        sandbox_add_row(sandbox, NULL, err) < 0 ||
        sandbox_store(sandbox, state, sandbox->end_at_ms, err) < 0 ||
        history_receive(sandbox, parcel, err) < 0)
        return err->code;
    sandbox->options.passage.parcel = json_string(parcel->name);
    return oversight_store(sandbox, err);
}

/* Returns 1 with its ticket if that parcel has arrived before, and 0 if no copy is here. It waits for none
 * then. */
static int find_copy(const char *id, const char *name, char ret_ticket[TICKET_SIZE], struct error *err)
{
    for (;;) {
        _auto_sandbox_ struct sandbox *copy = registry_find_even_starting(id);

        if (!copy)
            return 0;
        lock_await_free(&copy->turn);
        if (copy->state == SANDBOX_GONE)
            continue;
        if (!sandbox_is_arriving(copy) ||
            !text_equal(json_string_value(copy->options.passage.parcel) ?: "", name))
            return error_set(err, -EEXIST, "another copy of it is here");
        text_copy(ret_ticket, TICKET_SIZE, copy->options.passage.ticket);
        return 1;
    }
}

static int arrive(const char *id, const char *name, char ret_ticket[TICKET_SIZE], struct error *err)
{
    _auto_free_ char *subject = parcel_subject_of(id);
    _auto_berth_ struct berth berth = {0};
    _auto_parcel_ struct parcel parcel = {0};
    _auto_sandbox_ struct sandbox *sandbox = NULL;
    enum sandbox_state state;
    struct error leftover;
    int r = find_copy(id, name, ret_ticket, err);

    if (r != 0)
        return r;
    berth_take(&berth);
    if (parcel_open(&parcel, name, subject, err) < 0 ||
        !(sandbox = read_description(id, parcel.description, &state, err)) || check_can_run(sandbox, err) < 0)
        return err->code;
    if ((r = find_copy(id, name, ret_ticket, err) ?: check_room(sandbox, err)) != 0)
        return r;

    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    registry_add(sandbox);
    if (take_in(sandbox, &parcel, state, err) < 0) {
        if (sandbox_destroy(sandbox, NULL, &leftover) < 0)
            log_error("%s", leftover.message);
        return err->code;
    }
    sandbox->state = state;
    text_copy(ret_ticket, TICKET_SIZE, sandbox->options.passage.ticket);
    return 0;
}

int sandbox_arrive(const char *id, const char *parcel, char ret_ticket[TICKET_SIZE], struct error *err)
{
    if (arrive(id, parcel, ret_ticket, err) >= 0)
        return 0;
    if (err->code == -EPROTONOSUPPORT || err->code == -EBADMSG)
        err->code = -ESTALE;
    error_prepend(err, "sandbox \"%s\" cannot come to node %.100s", id, this_server->config.cluster.node);
    return err->code;
}
