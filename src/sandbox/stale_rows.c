#include "sandbox/stale_rows.h"

#include "base/fiber.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/sandbox.h"

#define RETRY_MS 1000

static json_t *stale; /* by id, whether it never ran; NULL while there are none */

static void delete_patiently(void *unused)
{
    for (void *first; (first = json_object_iter(stale));) {
        char id[SANDBOX_ID_SIZE];
        const struct sandbox_deletion deletion = {id,
                                                  .never_ran = json_is_true(json_object_iter_value(first))};
        struct error ignored;

        text_copy(id, sizeof id, json_object_iter_key(first));
        /* In a fleet it may have come back, and the row is then its own. */
        _auto_sandbox_ struct sandbox *returned = registry_find(id);
        if (returned || store_delete_sandbox(&deletion, &ignored) == 0)
            json_object_del(stale, id);
        else
            fiber_sleep(RETRY_MS);
    }
    json_decref(take_pointer(&stale));
}

bool stale_row_delete(const struct sandbox_deletion *deletion)
{
    struct error err;

    if (store_delete_sandbox(deletion, &err) == 0)
        return true;
    log_warn("the row of sandbox %s will be deleted later: %s", deletion->id, err.message);

    bool is_first = !stale;
    if (is_first)
        stale = json_object();
    json_object_set_new(stale, deletion->id, json_boolean(deletion->never_ran));
    if (is_first)
        fiber_spawn(delete_patiently, NULL);
    return false;
}

bool stale_row_has_void_receipt(const char *id)
{
    return json_is_true(json_object_get(stale, id));
}
