/* The code interpreter's first cell and its later ones, against jupyter_client on the same image. */
#include "base/text.h"
#include "contenders.h"
#include "control.h"
#include "jupyter.h"
#include "pace.h"
#include "templates.h"

#define TEMPLATE "code-interpreter-v1"
#define UNPOOLED_BAR 0.5
#define POOLED_BAR 0.1
#define WARM_BAR 1.5
#define CELLS_EACH_ROUND 20

/* With one size of pool. */
struct starts {
    struct samples ours, first_cells, theirs;
};

struct cells {
    struct samples ours, theirs;
};

static void starts_free(struct starts *starts)
{
    samples_free(&starts->ours);
    samples_free(&starts->first_cells);
    samples_free(&starts->theirs);
}

static void cells_free(struct cells *cells)
{
    samples_free(&cells->ours);
    samples_free(&cells->theirs);
}

static int check_result(struct cursor reply, struct error *err)
{
    _auto_buffer_ struct buffer shown = {0};
    bool is_two = false, has_ended = false;

    for (struct cursor rest = reply, line; cursor_field(&rest, '\n', &line);) {
        _auto_json_ json_t *event = NULL;

        if (json_parse(line, &event, err) < 0)
            return err->code;
        if (text_equal(json_get_text(event, "type"), "result"))
            is_two = text_equal(json_get_text(event, "text"), "2");
        has_ended = text_equal(json_get_text(event, "type"), "end_of_execution");
    }
    if (is_two && has_ended)
        return 0;
    text_add_printable(&shown, reply);
    return error_set(err, -EPROTO, "1+1 gave %s", buffer_text(&shown));
}

static int run_cell(const struct sandbox *sandbox, double *ret_ended_at, struct error *err)
{
    struct request request = {"POST", "/execute", sandbox->interpreter_fields, "application/json",
                              .body = cursor_of_string("{\"code\":\"1+1\"}")};
    _auto_buffer_ struct buffer reply = {0};

    if (client_send(sandbox->client, &request, err) < 0 || client_expect(sandbox->client, 200, err) < 0 ||
        client_read_body(sandbox->client, &reply, err) < 0) {
        error_prepend(err, "cannot run a cell");
        return err->code;
    }
    *ret_ended_at = now_ms();
    return check_result(buffer_cursor(&reply), err);
}

static int time_warm_cells(const struct sandbox *sandbox, struct samples *samples, struct error *err)
{
    for (size_t i = 0; i < CELLS_DROPPED + CELLS_EACH_ROUND; i++) {
        if (pause_for(CELL_PAUSE_MS, err) < 0)
            return err->code;

        double began = now_ms(), ended = 0;
        if (run_cell(sandbox, &ended, err) < 0)
            return err->code;
        if (i >= CELLS_DROPPED)
            samples_add(samples, ended - began);
    }
    return 0;
}

/* No warm cell and no kernel is timed beside the pool's refill. */
static int await_quiet(const struct bench *bench, bool pooled, struct error *err)
{
    return (pooled ? template_await_pool(bench, TEMPLATE, err) : 0) ?: settle(SETTLE_MS, err);
}

static int run_round(const struct bench *bench, const struct sandbox *theirs, bool pooled,
                     struct starts *starts, struct cells *cells, struct error *err)
{
    _auto_sandbox_ struct sandbox sandbox = {0};

    if (client_connect(theirs->client, err) < 0 || await_quiet(bench, pooled, err) < 0)
        return err->code;

    double began = now_ms();
    if (sandbox_create_from(theirs->client, TEMPLATE, &sandbox, err) < 0)
        return err->code;

    double created = now_ms(), ended = 0;
    if (run_cell(&sandbox, &ended, err) < 0)
        return err->code;
    samples_add(&starts->ours, ended - began);
    samples_add(&starts->first_cells, ended - created);

    if (await_quiet(bench, pooled, err) < 0 || time_warm_cells(&sandbox, &cells->ours, err) < 0 ||
        sandbox_kill(&sandbox, err) < 0 || settle(SETTLE_MS, err) < 0)
        return err->code;
    return bench->alone ? 0 : jupyter_sample(theirs, CELLS_EACH_ROUND, &starts->theirs, &cells->theirs, err);
}

static int set_pool(struct client *client, bool pooled, struct error *err)
{
    struct call call = {"PUT", "/hutch/v1/templates/" TEMPLATE "/pool",
                        pooled ? "{\"size\":1}" : "{\"size\":0}", 204};

    return control_call(client, &call, NULL, err);
}

static int race(const struct bench *bench, const struct sandbox *theirs, bool pooled, size_t rounds,
                struct starts *starts, struct cells *cells, struct error *err)
{
    _auto_(starts_free) struct starts dropped_starts = {0};
    _auto_(cells_free) struct cells dropped_cells = {0};
    int r = set_pool(theirs->client, pooled, err)
                ?: run_round(bench, theirs, pooled, &dropped_starts, &dropped_cells, err);

    for (size_t round = 0; r == 0 && round < rounds; round++)
        r = run_round(bench, theirs, pooled, starts, cells, err);
    return r;
}

int measure_cell(const struct bench *bench, struct report *report, struct error *err)
{
    static const char against[] = "starting ipykernel";
    _auto_(starts_free) struct starts unpooled = {0}, pooled = {0};
    _auto_(cells_free) struct cells cells = {0};
    _auto_client_ struct client client = bench_client(bench);
    _auto_sandbox_ struct sandbox theirs = {0};
    size_t rounds = bench_count(bench, 10, 1);

    if (sandbox_create_from(&client, TEMPLATE, &theirs, err) < 0 ||
        race(bench, &theirs, false, rounds, &unpooled, &cells, err) < 0 ||
        race(bench, &theirs, true, rounds, &pooled, &cells, err) < 0 || set_pool(&client, false, err) < 0)
        return err->code;

    report_comparison(report,
                      &(struct comparison){"Create an interpreter from its pool, then `1+1` has answered",
                                           &pooled.ours, against, &pooled.theirs, .bar = POOLED_BAR});
    report_comparison(report,
                      &(struct comparison){"Create an interpreter with no pool, then `1+1` has answered",
                                           &unpooled.ours, against, &unpooled.theirs, .bar = UNPOOLED_BAR});
    report_comparison(report, &(struct comparison){"`1+1` in a warm kernel", &cells.ours, "`jupyter_client`",
                                                   &cells.theirs, .bar = WARM_BAR});
    report_note(
        report,
        "cell: %zu creates each way, and %zu warm cells. The first cell alone has a p50 of %.1f ms from "
        "the pool, and %.1f ms with none.",
        rounds, cells.ours.count, samples_percentile(&pooled.first_cells, 50),
        samples_percentile(&unpooled.first_cells, 50));
    return 0;
}
