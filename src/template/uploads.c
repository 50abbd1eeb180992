#include "template/uploads.h"

#include "base/text.h"
#include "sandbox/workshop.h"
#include "template/storage.h"

#include <stdio.h>

#define NAME_LENGTH_MAX 128
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

int upload_path(const char *name, char ret[UPLOAD_PATH_SIZE], struct error *err)
{
    if (!*name || strlen(name) > NAME_LENGTH_MAX || name[strspn(name, NAME_CHARACTERS)])
        return error_set(err, -EINVAL,
                         "\"%.100s\" cannot name an upload: use its hash, of up to %d letters and digits",
                         name, NAME_LENGTH_MAX);
    snprintf(ret, UPLOAD_PATH_SIZE, WORKSHOP_STORE "/upload-%s", name);
    return 0;
}

static int start(struct aide *workshop, struct tool *tool, const char *command, const char *team,
                 const char *name, struct error *err)
{
    const struct attachment store = attach_store(team);
    char path[UPLOAD_PATH_SIZE];

    return upload_path(name, path, err) ?: workshop_start(workshop, &store, 1, err)
               ?: tool_start(tool, workshop, command, storage_bound_store(team, json_pack("{ss ss}", "store", WORKSHOP_STORE, "name", text_after(path, WORKSHOP_STORE "/"))), err);
}

int upload_is_present(const char *team, const char *name, struct error *err)
{
    _auto_aide_ struct aide workshop = {0};
    _auto_tool_ struct tool tool = {0};
    _auto_json_ json_t *result = NULL;

    return start(&workshop, &tool, "has", team, name, err) ?: tool_finish(&tool, &result, err) ?: json_is_true(json_object_get(result, "present"));
}

/* Each piece after its length, and at last an empty one, so that the receiver can tell a whole upload. */
struct framing {
    struct source source;
    struct source *content;
    uint32_t length;
    struct cursor piece;
    bool has_ended;
};

static int next_framed(struct source *source, struct cursor *ret, struct error *err)
{
    struct framing *self = container_of(source, struct framing, source);
    int r = 1;

    if (self->piece.size > 0) {
        *ret = cursor_take(&self->piece, self->piece.size);
        return 1;
    }
    if (self->has_ended)
        return 0;
    while (r > 0 && self->piece.size == 0)
        r = source_next(self->content, &self->piece, err);
    if (r < 0)
        return r;
    if ((self->has_ended = r == 0))
        self->piece.size = 0;
    self->length = htole32((uint32_t)self->piece.size);
    *ret = cursor_of(&self->length, sizeof self->length);
    return 1;
}

int upload_receive(const char *team, const char *name, struct source *content, struct error *err)
{
    struct framing framing = {.source = {next_framed}, .content = content};
    _auto_aide_ struct aide workshop = {0};
    _auto_tool_ struct tool tool = {0};

    return start(&workshop, &tool, "receive", team, name, err) ?: run_feed(&tool.run, &framing.source, err) ?: tool_finish(&tool, NULL, err);
}
