#include "sandbox/oversight.h"

#include "base/memory.h"
#include "base/text.h"
#include "fleet/records.h"
#include "sandbox/network.h"
#include "store/documents.h"
#include "store/store.h"
#include "wire/sha256.h"

#define DOCUMENT_ID "rules"
#define CANARY_LENGTH 40

static char *text_in_force;
static struct rulebook in_force;
static size_t own_books_on_cpu;
static bool is_open;

static int read_rules(const char *text, struct rulebook *ret, struct error *err)
{
    return rulebook_read(text, this_server->config.egress.presets, ret, err);
}

/* They were checked when they were given, but a preset that they name may be gone. */
static void read_stored_rules(const char *whose, const char *text, struct rulebook *ret)
{
    struct error err;

    if (read_rules(text, ret, &err) == 0)
        return;
    log_error("the rules of %s deny everything until they are mended: %s", whose, err.message);
    rulebook_deny_all(ret);
}

static int enforce(const char *id, json_t *document, struct error *err)
{
    rulebook_free(&in_force);
    in_force = (struct rulebook){0};
    free(text_in_force);
    text_in_force = xstrdup(json_get_text(document, "text"));
    read_stored_rules("the operator", text_in_force, &in_force);
    return is_open ? network_refresh_rules(err) : 0;
}

int oversight_open(struct error *err)
{
    if (enforce(DOCUMENT_ID, NULL, err) < 0 ||
        fleet_load(DOCUMENT_ID, LEDGER_SETTINGS, DOCUMENT_ID, enforce, err) < 0)
        return err->code;
    is_open = true;
    return 0;
}

const char *operators_rules_text(void)
{
    return text_in_force;
}

const struct rulebook *operators_rules(void)
{
    return &in_force;
}

int operators_rules_set(const char *text, struct error *err)
{
    static struct lock changing = LOCK_INIT(changing);
    _auto_lock_ struct lock *turn = lock_take(&changing);
    _auto_(rulebook_free) struct rulebook book = {0};

    int r = read_rules(text, &book, err)
                ?: fleet_commit(DOCUMENT_ID, LEDGER_SETTINGS, DOCUMENT_ID,
                                json_pack("{si ss}", "version", 1, "text", text), enforce, err);
    if (r < 0 && !text_equal(text_in_force, text))
        error_prepend(err, "the old rules stay in force");
    return r;
}

int own_rules_check(const char *text, struct error *err)
{
    _auto_(rulebook_free) struct rulebook book = {0};
    int r = read_rules(text, &book, err);

    if (r < 0)
        error_prepend(err, RULES_OPTION);
    return r;
}

static bool is_on_cpu(const struct rulebook *book)
{
    return book->topics & (1U << TOPIC_CPU);
}

bool some_rule_watches_cpu(void)
{
    return is_on_cpu(&in_force) || own_books_on_cpu > 0;
}

void own_rules_free(struct sandbox *sandbox)
{
    if (!sandbox->own_rules)
        return;
    own_books_on_cpu -= is_on_cpu(sandbox->own_rules);
    rulebook_free(sandbox->own_rules);
    free(take_pointer(&sandbox->own_rules));
}

struct rulebooks rules_of(const struct sandbox *sandbox)
{
    static const struct rulebook none;
    const char *own = json_get_text(sandbox->options.metadata, RULES_OPTION);

    if (*own && !sandbox->own_rules) {
        ((struct sandbox *)sandbox)->own_rules = xmalloc(sizeof *sandbox->own_rules);
        read_stored_rules(sandbox->id, own, sandbox->own_rules);
        own_books_on_cpu += is_on_cpu(sandbox->own_rules);
    }
    return (struct rulebooks){{sandbox_is_hidden(sandbox) ? &none : &in_force, sandbox->own_rules ?: &none}};
}

/* The same in all of a team's sandboxes, since copies keep it in their memory. Another team cannot guess it.
 */
static const char *canary_value(const struct sandbox *sandbox, const struct rule *rule,
                                char storage[SHA256_HEX_SIZE])
{
    _auto_(buffer_wipe) struct buffer seed = {0};

    if (rule->pattern)
        return rule->pattern;
    buffer_printf(&seed, "canary %s %s %s", sandbox->team, rule->word, this_server->api_key);
    sha256_hex(buffer_cursor(&seed), storage);
    storage[CANARY_LENGTH] = '\0';
    return storage;
}

json_t *oversight_describe_canaries(const struct sandbox *sandbox)
{
    char storage[SHA256_HEX_SIZE];
    json_t *list = json_array();

    rulebooks_for_each (rule, rules_of(sandbox), TOPIC_CANARY)
        json_array_append_new(list, json_pack("[ss]", rule->text, canary_value(sandbox, rule, storage)));
    return list;
}

void oversight_add_canaries(const struct sandbox *sandbox, struct buffer *out)
{
    char storage[SHA256_HEX_SIZE];
    const struct rulebooks both = rules_of(sandbox);

    /* The operator's last, so that they win. */
    rulebooks_for_each (rule, ((struct rulebooks){{both.books[1], both.books[0]}}), TOPIC_CANARY)
        buffer_printf_string(out, "%s=%s", rule->word, canary_value(sandbox, rule, storage));
}

int oversight_store(const struct sandbox *sandbox, struct error *err)
{
    _auto_buffer_ struct buffer encoded = {0};

    if (sandbox->state == SANDBOX_GONE)
        return 0;
    options_encode(&sandbox->options, &encoded);
    return store_update_options(sandbox->id, buffer_text(&encoded), err);
}
