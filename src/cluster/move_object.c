#include "cluster/move_object.h"

#include "base/memory.h"
#include "cluster/moves.h"

#define MOVE_VERSION 1
#define RESOURCE "moves"

void move_free(struct move *move)
{
    json_decref(move->spec);
}

const char *move_field(const struct move *move, const char *name)
{
    return json_get_text(move->spec, name);
}

static void adopt(struct move *move, json_t *object)
{
    json_decref(move->spec);
    move->spec = json_incref(json_object_get(object, "spec"));
    move->revision = kube_version(object);
    move_note(object);
}

int move_read(struct move *move, struct error *err)
{
    _auto_free_ char *path = kube_own_path(move->kube, RESOURCE, move->id);
    _auto_json_ json_t *object = NULL;
    int r = kube_call(move->kube, "GET", path, NULL, &object, err);

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    adopt(move, object);
    if (json_get_integer(move->spec, "version") > MOVE_VERSION)
        return error_set(err, -EPROTO, "its Move is from a newer hutch");
    return 0;
}

int move_swap(struct move *move, json_t *changes, struct error *err)
{
    json_t *spec = json_copy(move->spec) ?: json_pack("{si}", "version", MOVE_VERSION);
    _auto_json_ json_t *object = NULL;

    json_object_update_new(spec, changes);
    if (kube_own_put(move->kube, "Move", RESOURCE, move->id, move->revision, spec, &object, err) < 0)
        return err->code;
    adopt(move, object);
    return 0;
}

int move_forget(struct kube *kube, const char *id, int64_t revision, struct error *err)
{
    return kube_own_delete(kube, RESOURCE, id, revision, err);
}
