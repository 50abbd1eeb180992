#include "api/e2b/search.h"

#include "api/e2b/describe.h"
#include "base/memory.h"
#include "base/text.h"

static bool is_in_metadata(json_t *metadata, const char *word)
{
    const char *key;
    json_t *value;

    json_object_foreach (metadata, key, value) {
        _auto_free_ char *pair = xasprintf("%s=%s", key, json_string_value(value));

        if (strcasestr(pair, word))
            return true;
    }
    return false;
}

static bool matches_word(const struct sandbox *sandbox, const char *word)
{
    const char *tier = text_after(word, "tier:"), *state = text_after(word, "state:"),
               *from = text_after(word, "from:");

    if (tier)
        return text_equal(tier, isolation_name(sandbox->isolation));
    if (state)
        return text_equal(state, sandbox->options.tripwire    ? "tripped"
                                 : sandbox_is_paused(sandbox) ? "paused"
                                                              : "running");
    if (from)
        return text_equal(from, sandbox->options.fork_of) || text_equal(from, template_id_of(sandbox));
    return strcasestr(sandbox->id, word) || strcasestr(template_alias_of(sandbox), word) ||
           is_in_metadata(sandbox->options.metadata, word);
}

bool sandbox_matches_search(const struct sandbox *sandbox, const char *words)
{
    for (struct cursor rest = cursor_of_string(words), field; cursor_field(&rest, ' ', &field);) {
        _auto_free_ char *word = xmemdup(field.data, field.size);

        if (*word && !matches_word(sandbox, word))
            return false;
    }
    return true;
}
