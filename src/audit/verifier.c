#include "audit/verifier.h"

#include "base/text.h"

#include <inttypes.h>

#define DIGITS (CHAIN_HASH_SIZE - 1)

bool head_parse(const char *text, struct chain *ret)
{
    struct cursor rest = cursor_trim(cursor_of_string(text)), digits;
    uint64_t seq;

    *ret = (struct chain){0};
    if (!cursor_field(&rest, ':', &digits) || !text_to_u64(digits, &seq) || seq > INT64_MAX ||
        rest.size != DIGITS)
        return false;
    ret->seq = (int64_t)seq;
    return cursor_copy(&rest, ret->hash, DIGITS) && strspn(ret->hash, "0123456789abcdef") == DIGITS;
}

static int check_heads(const struct verifier *verifier, struct error *err)
{
    for (const struct chain *head = verifier->heads; head < verifier->heads + verifier->head_count; head++)
        if (head->seq == verifier->last.seq && !text_equal(head->hash, verifier->last.hash))
            return error_set(err, -EBADMSG,
                             "event %" PRId64 " is not the head that it was: the chain has been rewritten",
                             head->seq);
    return 0;
}

static bool explains(struct cursor line, const struct chain *origin)
{
    _auto_json_ json_t *event = json_loadb((const char *)line.data, line.size, 0, NULL);
    const json_t *data = json_object_get(event, "data");

    return json_get_integer(data, "through") == origin->seq &&
           text_equal(json_get_text(data, "hash"), origin->hash);
}

static int begin(struct verifier *verifier, struct audit_line first, struct error *err)
{
    struct chain *origin = &verifier->origin;

    origin->seq = first.seq - 1;
    cursor_copy(&first.previous, origin->hash, DIGITS);
    verifier->is_origin_explained = origin->seq == 0 && strspn(origin->hash, "0") == DIGITS;
    verifier->last = *origin;
    return check_heads(verifier, err);
}

int verifier_take(struct verifier *verifier, struct cursor line, struct error *err)
{
    struct chain *last = &verifier->last;
    char hash[CHAIN_HASH_SIZE];
    struct audit_line record;

    if (!audit_line_read(line, &record))
        return error_set(err, -EBADMSG, "the event after %" PRId64 " has been edited: it is no record",
                         last->seq);
    if (!cursor_equals(record.hash, sha256_hex(record.hashed, hash)))
        return error_set(err, -EBADMSG, "event %" PRId64 " has been edited: it does not have its hash",
                         record.seq);
    if (!*last->hash && begin(verifier, record, err) < 0)
        return err->code;
    if (record.seq != last->seq + 1)
        return error_set(err, -EBADMSG,
                         "event %" PRId64 " is followed by %" PRId64
                         ": events have been removed or reordered",
                         last->seq, record.seq);
    if (!cursor_equals(record.previous, last->hash))
        return error_set(err, -EBADMSG,
                         "event %" PRId64 " has been replaced: it is not what the next one follows",
                         last->seq);

    last->seq = record.seq;
    text_copy(last->hash, sizeof last->hash, hash);
    if (cursor_equals(record.type, EXPIRY_TYPE) && explains(line, &verifier->origin))
        verifier->is_origin_explained = true;
    return check_heads(verifier, err);
}

int verifier_finish(const struct verifier *verifier, struct error *err)
{
    if (*verifier->last.hash && !verifier->is_origin_explained)
        return error_set(err, -EBADMSG,
                         "the events up to %" PRId64 " have been removed: no expiry is recorded for them",
                         verifier->origin.seq);
    for (const struct chain *head = verifier->heads; head < verifier->heads + verifier->head_count; head++) {
        if (head->seq > verifier->last.seq)
            return error_set(err, -EBADMSG,
                             "the chain ends at event %" PRId64 " but has had %" PRId64
                             ": it has been shortened",
                             verifier->last.seq, head->seq);
        if (head->seq < verifier->origin.seq)
            return error_set(err, -EBADMSG,
                             "the head at event %" PRId64
                             " is older than the chain, which now begins at %" PRId64
                             ": give a later one, if those events were due to expire",
                             head->seq, verifier->origin.seq + 1);
    }
    return 0;
}
