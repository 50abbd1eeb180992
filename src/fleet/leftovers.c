#include "fleet/leftovers.h"

#include "base/log.h"
#include "fleet/records.h"
#include "store/store.h"

static size_t secret_count;

static void count_secret(const struct secret_row *unused)
{
    secret_count++;
}

static int report_of_single_server(struct error *err)
{
    _auto_json_ json_t *keys = json_object(), *settings = json_object();

    if (store_read_documents(LEDGER_KEYS, keys, err) < 0 ||
        store_read_documents(LEDGER_SETTINGS, settings, err) < 0 || store_each_secret(count_secret, err) < 0)
        return err->code;

    bool has_rules = *json_get_text(json_object_get(settings, "rules"), "text");
    if (has_rules || json_object_size(keys) > 0 || secret_count > 0)
        log_warn("the keys, quotas, rules and secrets that this folder had as a single server do not hold in "
                 "a fleet: make them again through a gateway");
    return 0;
}

static int report_of_node(struct error *err)
{
    _auto_json_ json_t *records = json_object();

    if (store_read_documents(LEDGER_RECORDS, records, err) < 0)
        return err->code;
    if (json_object_size(records) > 0)
        log_warn("this folder was a node's, and its fleet's keys, quotas, rules and secrets do not hold "
                 "without cluster.node");
    return 0;
}

int leftovers_report(struct error *err)
{
    return fleet_is_member() ? report_of_single_server(err) : report_of_node(err);
}
