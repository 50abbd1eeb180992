/* What the fuzz targets share. They are one program, and scripts/fuzz runs it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

struct parser {
    uint8_t tag; /* the first byte of its inputs, by which kept ones find it again */
    /* Returns whether the input was well formed. */
    bool (*run)(struct cursor input);
    /* Gives well-formed inputs to sow(). One that is refused fails the run, so seeds cannot go stale. */
    void (*sow)(void);
};

struct target {
    const char *name;
    unsigned brief_runs; /* about half a second's worth */
    struct parser parsers[10];
};

#define FUZZ_TARGET(name, brief_runs, ...)                                                                   \
    static const struct target target_##name = {#name, brief_runs, {__VA_ARGS__}};                           \
    __attribute__((constructor)) static void enrol_##name(void)                                              \
    {                                                                                                        \
        fuzz_enrol(&target_##name);                                                                          \
    }
void fuzz_enrol(const struct target *target);

_Noreturn void fuzz_fail(const char *file, int line, const char *what);
#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

void sow(struct cursor seed);
/* Frees it too. */
void sow_buffer(struct buffer *seed);
/* A string literal, which may hold NULs. */
#define LITERAL(text) cursor_of(text, sizeof(text) - 1)
/* JSON, with ' for each double quote. */
void add_json(struct buffer *out, const char *text);
void sow_json(const char *text);

/* What lies before the next NUL, to free(). Its allocation has no slack that would hide a read beyond it. */
static inline char *take_text(struct cursor *input)
{
    struct cursor text = cursor_of("", 0);

    cursor_field(input, '\0', &text);
    return xmemdup(text.data, text.size);
}

static inline bool same_bytes(struct cursor a, struct cursor b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool starts_with(struct cursor whole, struct cursor start)
{
    return same_bytes(cursor_take(&whole, start.size), start);
}

static inline bool holds(struct cursor whole, struct cursor part)
{
    return cursor_until(&whole, part, &(struct cursor){0});
}

static inline bool is_utf8(struct cursor text)
{
    for (uint32_t c; utf8_next(&text, &c);)
        ;
    return text.size == 0;
}

/* For a result and an error that was zeroed before: a refusal must say why. */
static inline bool accepted(int result, const struct error *err)
{
    require(result >= 0 || (err->code < 0 && *err->message));
    return result >= 0;
}

/* Adds the text as an editor on Windows would save it. False if it is not plain to begin with. */
bool add_as_saved(struct buffer *out, struct cursor text);

/* It can be written, and is then read as itself. */
void require_sound_json(const json_t *value);
