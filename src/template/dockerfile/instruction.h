/* One instruction, cut into its parts. Nothing in it is expanded yet. */
#pragma once

#include "base/json.h"
#include "template/dockerfile/lines.h"

enum keyword {
    KEYWORD_ADD,
    KEYWORD_ARG,
    KEYWORD_CMD,
    KEYWORD_COPY,
    KEYWORD_ENTRYPOINT,
    KEYWORD_ENV,
    KEYWORD_EXPOSE,
    KEYWORD_FROM,
    KEYWORD_HEALTHCHECK,
    KEYWORD_LABEL,
    KEYWORD_MAINTAINER,
    KEYWORD_ONBUILD,
    KEYWORD_RUN,
    KEYWORD_SHELL,
    KEYWORD_STOPSIGNAL,
    KEYWORD_USER,
    KEYWORD_VOLUME,
    KEYWORD_WORKDIR,
};

struct instruction {
    enum keyword keyword;
    unsigned line;
    struct buffer text; /* as shown */
    json_t *flags;      /* strings, by the name without its dashes */
    /*
     * Strings. ENV, LABEL and ARG have names and values in turn, with null for no value. A command in shell
     * form is one word. COPY and ADD have an object of `heredocs` for each source that is one.
     */
    json_t *words;
    json_t *heredocs; /* [{"name", "content", "expands"}] */
    bool is_json;
    bool is_script; /* RUN with nothing but a heredoc, which is then the word */
    int from_stage; /* what --from names, or -1 */
};

/* Reads the bodies of its heredocs from `lines`. `ret` must be freed even on failure. */
int instruction_parse(struct cursor line, struct lines *lines, struct instruction *ret, struct error *err);
void instruction_free(struct instruction *instruction);

static inline const char *instruction_word(const struct instruction *instruction, size_t index)
{
    return json_string_value(json_array_get(instruction->words, index));
}

/* "" if it was not given. */
static inline const char *instruction_flag(const struct instruction *instruction, const char *name)
{
    return json_string_value(json_object_get(instruction->flags, name)) ?: "";
}
