#include "sandbox/notice.h"

#include "base/base64.h"
#include "base/memory.h"
#include "sandbox/furnish.h"
#include "sandbox/template_transit.h"
#include "wire/transit.h"

/* The number is the format's version. */
#define SUBJECT "notice 1"
#define HELD_MS 300000

struct hold {
    struct list link;
    struct sandbox_template *from;
    int64_t until_ms;
};

static struct list holds = LIST_INIT(holds);

int notice_write(struct sandbox *sandbox, json_t **ret, struct error *err)
{
    _auto_buffer_ struct buffer plain = {0}, sealed = {0}, text = {0};
    _auto_json_ json_t *template = NULL;

    if (template_publish(sandbox->from, &template, err) < 0)
        return err->code = err->code == -ENOENT ? -EIO : err->code; /* The sandbox is not what is missing. */

    _auto_json_ json_t *notice =
        json_pack("{sO ss}", "template", template, "isolation", isolation_name(sandbox->isolation));
    json_write(&plain, notice);
    transit_seal(&this_server->parcel_key, SUBJECT, buffer_cursor(&plain), &sealed);
    base64_encode(&text, buffer_cursor(&sealed));
    *ret = json_string(buffer_text(&text));
    return 0;
}

static void keep_holding(void *argument)
{
    struct hold *hold = argument;

    for (int64_t left_ms; (left_ms = hold->until_ms - clock_monotonic_ms()) > 0 && fiber_sleep(left_ms) == 0;)
        ;
    list_remove(&hold->link);
    template_unref(&hold->from);
    free(hold);
}

static void hold_template(struct sandbox_template *from)
{
    int64_t until_ms = clock_monotonic_ms() + HELD_MS;

    list_for_each (struct hold, hold, &holds, link)
        if (hold->from == from) {
            hold->until_ms = until_ms;
            return;
        }

    struct hold *hold = xmalloc(sizeof *hold);
    *hold = (struct hold){.from = template_ref(from), .until_ms = until_ms};
    list_append(&holds, &hold->link);
    fiber_spawn(keep_holding, hold);
}

int notice_follow(const char *text, struct error *err)
{
    _auto_buffer_ struct buffer sealed = {0}, plain = {0};
    _auto_template_ struct sandbox_template *from = NULL;
    _auto_json_ json_t *notice = NULL;
    enum isolation isolation;

    if (!base64_decode(&sealed, cursor_of_string(text)))
        return error_set(err, -EINVAL, "notice must be as another node has given it");
    if (transit_open(&this_server->parcel_key, SUBJECT, buffer_cursor(&sealed), &plain, err) < 0 ||
        json_parse(buffer_cursor(&plain), &notice, err) < 0)
        return err->code;
    if (!isolation_parse(json_get_text(notice, "isolation"), &isolation) ||
        !tier_is_available(this_server, isolation))
        return error_set(err, -ESTALE, "the sandbox's tier is not available here");
    if (template_from_description(json_object_get(notice, "template"), &from, err) < 0 ||
        template_bring(from, err) < 0 || template_furnish(from, isolation, err) < 0)
        return err->code;
    hold_template(from);
    return 0;
}
