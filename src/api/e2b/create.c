#include "api/e2b/create_options.h"
#include "api/e2b/describe.h"
#include "api/e2b/handlers.h"
#include "base/base64.h"
#include "base/text.h"
#include "sandbox/lifecycle.h"

#include <inttypes.h>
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

static int create(struct request *request, int64_t default_timeout_s, struct receipt_row *receipt,
                  struct error *err)
{
    _auto_(create_order_free) struct create_order order = {0};
    _auto_buffer_ struct buffer answer = {0};
    uint64_t most = request->server->config.max_sandboxes;
    int r = create_order_parse(request, default_timeout_s, &order, err);

    if (r < 0)
        return r;
    if (registry_count() >= most)
        return error_set(
            err, -EUSERS,
            "the server has its most of %" PRIu64 " sandboxes: kill some, or raise sandbox.max_count", most);

    request->sandbox = sandbox_new(request->team, order.from, order.isolation, &order.options);
    _auto_json_ json_t *description = describe_connection(request, request->sandbox);
    json_write(&answer, description);
    if (receipt)
        receipt->answer = buffer_text(&answer);
    if ((r = sandbox_start(request->sandbox, receipt, err)) < 0)
        return r;
    buffer_printf(&request->subject, "%s (%s)", order.from->id, isolation_name(order.isolation));
    return replied(http_reply(request->http, 201, "application/json", buffer_cursor(&answer)));
}

/* Of the body's meaning, not its spelling. */
static void digest_request(const struct request *request, struct buffer *out)
{
    _auto_free_ char *canonical = json_dumps(request->body, JSON_COMPACT | JSON_SORT_KEYS);
    uint8_t digest[SHA256_DIGEST_LENGTH];

    if (!canonical || !SHA256((const uint8_t *)canonical, strlen(canonical), digest))
        abort();
    base64_encode(out, cursor_of(digest, sizeof digest));
}

static int create_once(struct request *request, int64_t default_timeout_s, const char *key, struct error *err)
{
    _auto_buffer_ struct buffer digest = {0}, first_digest = {0}, first_answer = {0};
    _auto_(claim_release) struct claim claim;

    claim_take(&claim, request->team, key);
    digest_request(request, &digest);

    int r = store_find_receipt(request->team, key, &first_digest, &first_answer, err);
    if (r == -ENOENT)
        return create(request, default_timeout_s, &(struct receipt_row){key, buffer_text(&digest), NULL},
                      err);
    if (r < 0)
        return r;
    if (!text_equal(buffer_text(&digest), buffer_text(&first_digest)))
        return error_set(err, -EEXIST,
                         "this Idempotency-Key was used for a create with another body: use a new key");
    return replied(http_reply(request->http, 201, "application/json", buffer_cursor(&first_answer)));
}

static int handle(struct request *request, int64_t default_timeout_s, struct error *err)
{
    const char *key = http_header(&request->http->request, "Idempotency-Key");
    int r = request_read_json(request, err);

    if (r < 0)
        return r;
    if (key && (!*key || strlen(key) > KEY_SIZE_MAX))
        return error_set(err, -EINVAL, "Idempotency-Key must have from 1 to %d characters", KEY_SIZE_MAX);
    return key ? create_once(request, default_timeout_s, key, err)
               : create(request, default_timeout_s, NULL, err);
}

int handle_create(struct request *request, struct error *err)
{
    return handle(request, 15, err);
}

int handle_create_v2(struct request *request, struct error *err)
{
    return handle(request, 300, err);
}
