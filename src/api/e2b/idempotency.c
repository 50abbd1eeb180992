#include "api/e2b/idempotency.h"

#include "api/recorder.h"
#include "audit/reading.h"
#include "base/base64.h"
#include "base/memory.h"
#include "base/text.h"
#include "sandbox/audited.h"
#include "sandbox/stale_rows.h"

#include <openssl/sha.h>

#define KEY_SIZE_MAX 255

/* An Idempotency-Key whose request is under way. A repeat waits for it, and then finds its receipt. */
struct claim {
    struct list link;
    const char *team;
    const char *key;
    struct waiters released;
};

static struct list claims = LIST_INIT(claims);

static struct claim *find_claim(const char *team, const char *key)
{
    list_for_each (struct claim, claim, &claims, link)
        if (text_equal(claim->team, team) && text_equal(claim->key, key))
            return claim;
    return NULL;
}

static void claim_take(struct claim *claim, const char *team, const char *key)
{
    for (struct claim *other; (other = find_claim(team, key));)
        waiters_wait_always(&other->released);
    *claim = (struct claim){.team = team, .key = key};
    waiters_init(&claim->released);
    list_append(&claims, &claim->link);
}

static void claim_release(struct claim *claim)
{
    list_remove(&claim->link);
    waiters_wake(&claim->released);
}

/* Of the body's meaning, not its spelling. */
static void digest_request(const struct request *request, struct buffer *out)
{
    _auto_free_ char *canonical = json_dumps(request->body, JSON_COMPACT | JSON_SORT_KEYS);
    _auto_free_ char *whole = xasprintf("%s%s", buffer_text(&request->sandbox_id), canonical ?: "");
    uint8_t digest[SHA256_DIGEST_LENGTH];

    if (!canonical || !SHA256((const uint8_t *)whole, strlen(whole), digest))
        abort();
    base64_encode(out, cursor_of(digest, sizeof digest));
}

/* A crash can fall between a create's receipt and its event. The repeat is then recorded in its place. */
static bool takes_place_of_lost_event(struct request *request, const char *sandbox_id)
{
    _auto_sandbox_ struct sandbox *sandbox = registry_find(sandbox_id);
    struct error ignored;

    if (!sandbox || !sandbox->is_inherited)
        return false;

    struct audit_page page = {
        .team = sandbox->team, .sandbox = sandbox->id, .types = "sandbox.create", .limit = 1};
    bool is_lost = audit_read_page(&page, &ignored) == 0 && page.lines.size == 0;
    buffer_free(&page.lines);
    if (is_lost) {
        json_object_update_new(recorder_facts(request), sandbox_audit_terms(sandbox));
        request->sandbox = take_pointer(&sandbox);
    }
    return is_lost;
}

static int perform_with_key(struct request *request, repeatable_work *work, const char *key,
                            struct error *err)
{
    _auto_buffer_ struct buffer digest = {0}, first_digest = {0}, first_answer = {0};
    _auto_json_ json_t *answer = NULL;
    _auto_(claim_release) struct claim claim;
    struct error ignored;

    claim_take(&claim, request->team, key);
    digest_request(request, &digest);

    int r = store_find_receipt(request->team, key, &first_digest, &first_answer, err);
    if (r == 0)
        json_parse(buffer_cursor(&first_answer), &answer, &ignored);

    const char *made = json_get_text(answer, "sandboxID"); /* empty for a fork */
    if (r == -ENOENT || stale_row_has_void_receipt(made))
        return work(request, &(struct receipt_row){key, buffer_text(&digest), NULL}, err);
    if (r < 0)
        return r;
    if (!text_equal(buffer_text(&digest), buffer_text(&first_digest)))
        return error_set(err, -EEXIST, "this Idempotency-Key was used for another request: use a new key");
    /* Nothing has happened this time. */
    request->is_audited = !takes_place_of_lost_event(request, made);
    return replied(http_reply(request->http, 201, "application/json", buffer_cursor(&first_answer)));
}

int perform_once(struct request *request, repeatable_work *work, struct error *err)
{
    const char *key = http_header(&request->http->request, "Idempotency-Key");
    int r = request_read_json(request, err);

    if (r < 0)
        return r;
    if (key && (!*key || strlen(key) > KEY_SIZE_MAX))
        return error_set(err, -EINVAL, "Idempotency-Key must have from 1 to %d characters", KEY_SIZE_MAX);
    return key ? perform_with_key(request, work, key, err) : work(request, NULL, err);
}

bool idempotency_key_is_known(const char *team, const char *key)
{
    _auto_buffer_ struct buffer digest = {0}, answer = {0};
    struct error ignored;

    return find_claim(team, key) || store_find_receipt(team, key, &digest, &answer, &ignored) == 0;
}
