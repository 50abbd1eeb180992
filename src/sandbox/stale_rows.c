#include "sandbox/stale_rows.h"

#include "base/fiber.h"
#include "base/json.h"
#include "base/text.h"
#include "sandbox/sandbox.h"
#include "store/store.h"

#define RETRY_MS 1000

static json_t *stale; /* by id, whether it never ran; NULL while there are none */

static void delete_patiently(void *unused)
{
    for (void *first; (first = json_object_iter(stale));) {
        bool never_ran = json_is_true(json_object_iter_value(first));
        char id[SANDBOX_ID_SIZE];
        struct error ignored;

        text_copy(id, sizeof id, json_object_iter_key(first));
        /* In a fleet it may have come back, and the row is then its own. */
        _auto_sandbox_ struct sandbox *returned = registry_find(id);
        if (returned || store_delete_sandbox(id, never_ran, &ignored) == 0)
            json_object_del(stale, id);
        else
            fiber_sleep(RETRY_MS);
    }
    json_decref(take_pointer(&stale));
}

int stale_row_delete(const char *id, bool never_ran, struct error *err)
{
    if (store_delete_sandbox(id, never_ran, err) == 0)
        return 0;

    bool is_first = !stale;
    if (is_first)
        stale = json_object();
    json_object_set_new(stale, id, json_boolean(never_ran));
    if (is_first)
        fiber_spawn(delete_patiently, NULL);
    return err->code;
}

bool stale_row_has_void_receipt(const char *id)
{
    return json_is_true(json_object_get(stale, id));
}
