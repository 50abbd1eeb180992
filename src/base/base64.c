#include "base/base64.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

#ifdef __x86_64__
/* Encodes 24 bytes a step while 28 can be loaded. Returns how many bytes it consumed. */
__attribute__((target("avx2"))) static size_t encode_avx2(const uint8_t *in, size_t size, uint8_t *out)
{
    /* Each 32-bit lane gets the bytes b, a, c, b of one group, so each 16-bit half holds two whole sextets.
     */
    const __m256i spread =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(1, 0, 2, 1, 4, 3, 5, 4, 7, 6, 8, 7, 10, 9, 11, 10));
    /* What to add to a sextet, by its range: A-Z, a-z, ten digits, '+', '/'. */
    const __m256i offsets = _mm256_broadcastsi128_si256(
        _mm_setr_epi8('A', 'a' - 26, -4, -4, -4, -4, -4, -4, -4, -4, -4, -4, '+' - 62, '/' - 63, 0, 0));
    size_t done = 0;

    for (; size - done >= 28; done += 24, out += 32) {
        __m256i groups = _mm256_loadu2_m128i((const __m128i *)(in + done + 12), (const __m128i *)(in + done));
        groups = _mm256_shuffle_epi8(groups, spread);

        /* Multiplying shifts the two halves of a lane by different amounts. */
        __m256i even =
            _mm256_mulhi_epu16(groups & _mm256_set1_epi32(0x0FC0FC00), _mm256_set1_epi32(0x04000040));
        __m256i odd =
            _mm256_mullo_epi16(groups & _mm256_set1_epi32(0x003F03F0), _mm256_set1_epi32(0x01000010));
        __m256i sextets = even | odd;

        __m256i range = _mm256_sub_epi8(_mm256_subs_epu8(sextets, _mm256_set1_epi8(51)),
                                        _mm256_cmpgt_epi8(sextets, _mm256_set1_epi8(25)));
        _mm256_storeu_si256((__m256i *)out, _mm256_add_epi8(sextets, _mm256_shuffle_epi8(offsets, range)));
    }
    return done;
}
#endif

void base64_encode(struct buffer *out, struct cursor bytes)
{
    size_t size = base64_size(bytes.size);
    uint8_t *to = buffer_reserve(out, size);

#ifdef __x86_64__
    if (bytes.size >= 28 && __builtin_cpu_supports("avx2")) {
        size_t done = encode_avx2(bytes.data, bytes.size, to);

        cursor_skip(&bytes, done);
        to += base64_size(done);
    }
#endif
    for (; bytes.size > 0; to += 4) {
        struct cursor group = cursor_take(&bytes, 3);
        uint32_t bits = (uint32_t)group.data[0] << 16 | (group.size > 1 ? group.data[1] << 8 : 0) |
                        (group.size > 2 ? group.data[2] : 0);

        to[0] = alphabet[bits >> 18];
        to[1] = alphabet[bits >> 12 & 63];
        to[2] = group.size > 1 ? alphabet[bits >> 6 & 63] : '=';
        to[3] = group.size > 2 ? alphabet[bits & 63] : '=';
    }
    buffer_commit(out, size);
}

bool base64_decode(struct buffer *out, struct cursor text)
{
    static uint8_t value_plus_one[256];

    if (!value_plus_one['A']) {
        for (int i = 0; i < 64; i++)
            value_plus_one[(uint8_t)alphabet[i]] = (uint8_t)(i + 1);
        value_plus_one['-'] = value_plus_one['+'];
        value_plus_one['_'] = value_plus_one['/'];
    }
    for (int padding = 0; padding < 2 && text.size > 0 && text.data[text.size - 1] == '='; padding++)
        text.size--;
    if (text.size % 4 == 1)
        return false;

    uint8_t *to = buffer_reserve(out, text.size / 4 * 3 + 2);
    uint32_t bits = 0;
    unsigned bit_count = 0;
    size_t size = 0;
    for (uint8_t c; cursor_u8(&text, &c);) {
        if (!value_plus_one[c]) {
            buffer_commit(out, 0);
            return false;
        }
        bits = bits << 6 | (value_plus_one[c] - 1u);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            to[size++] = (uint8_t)(bits >> bit_count);
        }
    }
    buffer_commit(out, size);
    return true;
}
