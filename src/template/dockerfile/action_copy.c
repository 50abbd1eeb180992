#include "base/text.h"
#include "template/dockerfile/actions.h"
#include "template/dockerfile/words.h"

#include <limits.h>

int action_resolve_path(const char *workdir, const char *path, struct buffer *out, struct error *err)
{
    _auto_buffer_ struct buffer joined = {0};

    buffer_printf(&joined, "/%s/%s", *path == '/' ? "" : workdir, path);
    words_add_clean_path(out, buffer_cursor(&joined));
    if (out->size >= PATH_MAX)
        return error_set(err, -ENAMETOOLONG, "the path %.100s... is longer than %d bytes: shorten it",
                         buffer_text(out), PATH_MAX - 1);
    return 0;
}

static bool means_folder(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;

    return !*name || text_equal(name, ".") || text_equal(name, "..");
}

static bool is_remote(const char *source)
{
    static const char *const schemes[] = {"http://", "https://", "git://", "ssh://"};

    for (size_t i = 0; i < ARRAY_SIZE(schemes); i++)
        if (text_after(source, schemes[i]))
            return true;
    return text_after(source, "git@") && strchr(source, ':');
}

static int add_source(const struct expander *expander, const json_t *word, json_t *sources, struct error *err)
{
    _auto_buffer_ struct buffer path = {0};
    _auto_json_ json_t *source = NULL;
    int r;

    if ((r = expand_string(expander, word, &source, err)) < 0)
        return r;
    if (is_remote(json_string_value(source)))
        return error_set(
            err, -EINVAL,
            "a URL or a git repository as a source is not supported: fetch it with curl or git in a RUN");
    if ((r = action_resolve_path("", json_string_value(source), &path, err)) < 0)
        return r;
    json_array_append_new(sources, json_string_nocheck(path.size > 1 ? buffer_text(&path) + 1 : "."));
    return 0;
}

static int add_inline(const struct expander *expander, const json_t *heredoc, json_t *files,
                      struct error *err)
{
    json_t *name = json_object_get(heredoc, "name"), *content = json_object_get(heredoc, "content");
    struct expander in_body = *expander;
    _auto_json_ json_t *expanded = NULL;
    int r;

    if (means_folder(json_string_value(name)) || strchr(json_string_value(name), '/'))
        return error_set(err, -EINVAL, "\"%.100s\" cannot be the name of a file: call the heredoc EOF",
                         json_string_value(name));
    in_body.escape = '\\';
    in_body.keeps_quotes = true;
    if (json_is_true(json_object_get(heredoc, "expands")) &&
        (r = expand_string(&in_body, content, &expanded, err)) < 0)
        return r;
    json_array_append_new(files, json_pack("{sO sO}", "name", name, "content", expanded ?: content));
    return 0;
}

static int add_destination(const struct expander *expander, const json_t *word, const char *workdir,
                           json_t *action, struct error *err)
{
    _auto_buffer_ struct buffer path = {0};
    _auto_json_ json_t *to = NULL;
    int r;

    if ((r = expand_string(expander, word, &to, err)) < 0 ||
        (r = action_resolve_path(workdir, json_string_value(to), &path, err)) < 0)
        return r;
    if (means_folder(json_string_value(to)) && path.size > 1)
        buffer_add_text(&path, "/");
    json_object_set_new(action, "to", json_string_nocheck(buffer_text(&path)));
    return 0;
}

static bool is_octal_mode(const char *text)
{
    text += strspn(text, "0");
    return strlen(text) <= 4 && text[strspn(text, "01234567")] == '\0';
}

int action_copy(const struct instruction *in, const struct expander *expander, const char *workdir,
                json_t *action, struct error *err)
{
    _auto_json_ json_t *sources = json_array(), *files = json_array(), *owner = NULL, *mode = NULL;
    size_t last = json_array_size(in->words) - 1;
    int r = 0;

    for (size_t i = 0; i < last && r == 0; i++) {
        const json_t *word = json_array_get(in->words, i);

        r = json_is_object(word) ? add_inline(expander, word, files, err)
                                 : add_source(expander, word, sources, err);
    }
    if (r < 0 || (r = add_destination(expander, json_array_get(in->words, last), workdir, action, err)) < 0 ||
        (r = expand_string(expander, json_object_get(in->flags, "chown"), &owner, err)) < 0 ||
        (r = expand_string(expander, json_object_get(in->flags, "chmod"), &mode, err)) < 0)
        return r;
    if (!is_octal_mode(json_string_value(mode)))
        return error_set(err, -EINVAL, "--chmod=%.100s is not supported: give an octal mode, such as 755",
                         json_string_value(mode));

    json_object_update_new(action, json_pack("{ss sO sO sO sO sb}", "kind", "copy", "sources", sources,
                                             "inline", files, "owner", owner, "mode", mode, "unpack",
                                             in->keyword == KEYWORD_ADD));
    if (in->from_stage >= 0)
        json_object_set_new(action, "from", json_integer(in->from_stage));
    else if (*instruction_flag(in, "from"))
        json_object_set(action, "from", json_object_get(in->flags, "from"));
    return 0;
}
