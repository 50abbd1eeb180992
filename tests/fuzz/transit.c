/* What travels between nodes: sealed streams, and descriptions of processors. */
#include "pieces.h"

#include "base/cpu.h"

/* Sealing a chunk by hand is the only way to what lies behind the check of its tag. */
#include "wire/transit.c" /* NOLINT(bugprone-suspicious-include) */

#define HEADER MAGIC "\1thirty-two bytes that are random"

static const struct transit_key fleet_key = {"a key"};

static bool open_stream(struct pieces *input, struct buffer *account, const void *context)
{
    _auto_(transit_opener_free) struct transit_opener opener;
    struct error err = {0};
    struct cursor piece;
    int r;

    transit_opener_start(&opener, &fleet_key, context, &input->source);
    while ((r = source_next(&opener.plain, &piece, &err)) > 0) {
        require(piece.size > 0 && piece.size <= TRANSIT_CHUNK_SIZE);
        buffer_add_u64(account, piece.size);
        buffer_add_cursor(account, cursor_take(&piece, 4 * KIB));
    }
    require(r == 0 || r == -EBADMSG || r == -EPROTONOSUPPORT);
    return accepted(r, &err);
}

/* Each chunk is a byte of flags, a byte for its size, and its bytes. */
static void seal_by_hand(struct cursor chunks, struct buffer *out)
{
    EVP_CIPHER_CTX *cipher = cipher_new(&fleet_key, LITERAL(HEADER), "files", true);
    uint8_t flags, size;

    buffer_add_cursor(out, LITERAL(HEADER));
    for (uint64_t number = 0; cursor_u8(&chunks, &flags) && cursor_u8(&chunks, &size); number++) {
        struct cursor bytes = cursor_take(&chunks, size);
        uint32_t head = ((uint32_t)flags << 24 & ~CHUNK_SIZE_BITS) | (uint32_t)bytes.size;

        buffer_add_u32(out, head);
        buffer_add_cursor(out, bytes);
        require(run_cipher(cipher, number, head, buffer_reserve(out, TAG_SIZE) - bytes.size));
        buffer_commit(out, TAG_SIZE);
    }
    EVP_CIPHER_CTX_free(cipher);
}

static bool run_chunks(struct cursor input)
{
    _auto_buffer_ struct buffer sealed = {0};

    seal_by_hand(input, &sealed);
    return same_however_cut(buffer_cursor(&sealed), open_stream, "files");
}

#define CHUNKS "\0\3one\0\0\x80\3two"

static void sow_chunks(void)
{
    sow(LITERAL(CHUNKS));
    sow(LITERAL("\xC0\12\x28\xB5\x2F\xFD\x20\x40\x03\x02\0a"));
}

/* Without the key, only the one stream that was sealed opens, and only as what it was sealed as. */
static bool run_forgery(struct cursor input)
{
    _auto_free_ char *context = take_text(&input);
    _auto_buffer_ struct buffer sealed = {0};
    bool opens = same_however_cut(input, open_stream, context);

    seal_by_hand(LITERAL(CHUNKS), &sealed);
    require(opens == (text_equal(context, "files") && same_bytes(input, buffer_cursor(&sealed))));
    return opens;
}

static void sow_forgery(void)
{
    struct buffer seed = {0};

    buffer_add_string(&seed, "files");
    seal_by_hand(LITERAL(CHUNKS), &seed);
    sow_buffer(&seed);
}

static bool run_round_trip(struct cursor input)
{
    _auto_buffer_ struct buffer sealed = {0}, opened = {0};
    struct error err;

    transit_seal(&fleet_key, "memory", input, &sealed);
    require(transit_open(&fleet_key, "memory", buffer_cursor(&sealed), &opened, &err) == 0);
    require(same_bytes(input, buffer_cursor(&opened)));
    return true;
}

static void sow_round_trip(void)
{
    sow(LITERAL("again and again and again and again and again"));
}

/* Three descriptions. Memory that can go from the first to the second, and on to the third, can go straight.
 */
static bool run_descriptions(struct cursor input)
{
    _auto_free_ char *first = take_text(&input), *second = take_text(&input), *third = take_text(&input);
    struct error err = {0};

    if (!accepted(cpu_check_fit(first, second, &err), &err))
        return false;
    require(cpu_can_take(first, first) && cpu_can_take(second, second));
    require(!cpu_can_take(second, third) || cpu_can_take(first, third));
    return true;
}

static void sow_descriptions(void)
{
    sow(LITERAL("arm A xsave=832 pni\0arm A xsave=832 avx,PNI\0arm A xsave=832 pni\tavx aes"));
}

static bool run_absent_features(struct cursor input)
{
    _auto_free_ char *text = take_text(&input);
    char list[CPU_FEATURE_LIST_SIZE], all[CPU_DESCRIPTION_SIZE], fewer[CPU_DESCRIPTION_SIZE];
    struct error err = {0};

    if (!accepted(cpu_read_feature_list(text, list, &err), &err))
        return false;
    require(cpu_can_take(cpu_describe(list, fewer), cpu_describe("", all)));
    return true;
}

static void sow_absent_features(void)
{
    sow(LITERAL("avx512f, AES sve2"));
}

FUZZ_TARGET(transit, 1000, {'c', run_chunks, sow_chunks}, {'f', run_forgery, sow_forgery},
            {'r', run_round_trip, sow_round_trip})
FUZZ_TARGET(cpu, 500, {'d', run_descriptions, sow_descriptions},
            {'a', run_absent_features, sow_absent_features})
