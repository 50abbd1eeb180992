#include "api/e2b/templates.h"

#include "api/access.h"
#include "api/e2b/create_options.h"
#include "api/e2b/handlers.h"
#include "api/node/relayed.h"
#include "base/text.h"

#include <stdio.h>

#define PAGE_SIZE_MAX 100

int find_template(const struct request *request, const char *text, struct catalog_entry **ret,
                  struct error *err)
{
    struct template_name name;

    if (template_name_parse(request->team, text, &name, err) < 0 ||
        !(*ret = catalog_find(request->team, name.name)))
        return error_set(err, -ENOENT, "template \"%.100s\" was not found: \"hutch template ls\" lists them",
                         text);
    if (name.has_tag)
        return error_set(err, -EINVAL,
                         "\"%.100s\" has a tag, but a whole template is meant here: leave it out", text);
    return 0;
}

int check_may_change(const struct request *request, const char *template_id, struct error *err)
{
    return text_equal(template_id, BASE_TEMPLATE) ? access_require(request, MAY_OPERATE, err) : 0;
}

int read_page(const struct request *request, int64_t *ret_limit, int64_t *ret_until_ms, struct error *err)
{
    *ret_limit = PAGE_SIZE_MAX;
    *ret_until_ms = INT64_MAX;
    if (query_get_integer(&request->query, "limit", 1, PAGE_SIZE_MAX, ret_limit, err) < 0)
        return err->code;
    if (query_get_integer(&request->query, "nextToken", 0, INT64_MAX, ret_until_ms, err) < 0)
        return error_set(err, -EINVAL, "nextToken must be the X-Next-Token of the page before");
    return 0;
}

void set_next_token(struct request *request, int64_t until_ms)
{
    char token[24];

    snprintf(token, sizeof token, "%lld", (long long)until_ms);
    http_reply_add_header(request->http, "X-Next-Token", token);
}

static json_t *describe_names(const struct catalog_entry *entry)
{
    return json_pack("[o]", catalog_entry_is_base(entry) ? json_string(entry->name)
                                                         : json_sprintf("%s/%s", entry->team, entry->name));
}

struct limits limits_of_request(json_t *asked)
{
    _auto_json_ json_t *details = json_pack("{sO*}", "limits", asked);

    return template_limits(&(struct sandbox_template){.details = details});
}

/* The version's, or while there is none, what the build asked for. Either may be NULL. */
static json_t *describe_size(const struct sandbox_template *version, const struct build *build)
{
    json_t *own = json_object_get(version ? version->details : build ? build->record : NULL, "limits");
    const struct limits limits = limits_of_request(own);
    int64_t most_cpus = json_get_integer(own, "max_millicpus") / 1000,
            most_memory = json_get_integer(own, "max_memory") / (int64_t)MIB;

    return json_pack("{sI sI sI ss so* so*}", "cpuCount", (json_int_t)((limits.millicpus + 999) / 1000),
                     "memoryMB", (json_int_t)(limits.memory / MIB), "diskSizeMB",
                     (json_int_t)(limits.disk / MIB), "envdVersion", ENVD_VERSION, "maxCpuCount",
                     most_cpus ? json_integer(most_cpus) : NULL, "maxMemoryMB",
                     most_memory ? json_integer(most_memory) : NULL);
}

json_t *describe_build(const struct build *build)
{
    _auto_template_ struct sandbox_template *version = template_by_id(build->id);
    json_t *description = describe_size(version, build);
    int64_t created_ms = json_get_integer(build->record, "created_at_ms"),
            finished_ms = json_get_integer(build->record, "finished_at_ms");

    json_object_update_new(description,
                           json_pack("{ss ss so so so* sO}", "buildID", build->id, "status",
                                     build_status_name(build->status), "createdAt", json_time(created_ms),
                                     "updatedAt", json_time(finished_ms ?: created_ms), "finishedAt",
                                     finished_ms ? json_time(finished_ms) : NULL, "tags",
                                     json_object_get(build->record, "tags")));
    return description;
}

static json_t *describe(const struct request *request, const struct catalog_entry *entry)
{
    /* Those of base would tell when other teams work, and how much. */
    bool shows_spawns = !catalog_entry_is_base(entry) || key_permits(request->key, MAY_OPERATE);
    const struct tag *usual = catalog_find_tag(entry, DEFAULT_TAG);
    const struct build *latest = build_latest(entry->id),
                       *of_usual = usual ? build_find(usual->version->id) : NULL;
    json_t *description = describe_size(usual ? usual->version : NULL, latest);

    json_object_update_new(
        description,
        json_pack("{ss ss sb s[s] so so so sn so? sI sI ss sb so*}", "templateID", entry->id, "buildID",
                  usual    ? public_build_id(usual->version)
                  : latest ? latest->id
                           : NO_BUILD_ID,
                  "public", entry->is_public, "aliases", entry->name, "names", describe_names(entry),
                  "createdAt", json_time(entry->created_at_ms), "updatedAt", json_time(entry->updated_at_ms),
                  "createdBy", "lastSpawnedAt",
                  shows_spawns && entry->spawned_at_ms ? json_time(entry->spawned_at_ms) : NULL, "spawnCount",
                  (json_int_t)(shows_spawns ? entry->spawn_count : 0), "buildCount",
                  (json_int_t)entry->build_count, "buildStatus",
                  build_status_name(latest                     ? latest->status
                                    : list_empty(&entry->tags) ? BUILD_WAITING
                                                               : BUILD_READY),
                  "isDefault", catalog_entry_is_base(entry), "defaultBuild",
                  of_usual ? describe_build(of_usual) : NULL));
    return description;
}

const char *public_build_id(const struct sandbox_template *version)
{
    return version->is_tree ? NO_BUILD_ID : version->id;
}

/* As at E2B, base is among the default templates, and not among a team's own. */
static int list(struct request *request, bool wants_base, int64_t limit, int64_t until_ms)
{
    json_t *page = json_array();

    for (struct list *link = catalog.previous; link != &catalog; link = link->previous) {
        const struct catalog_entry *entry = container_of(link, struct catalog_entry, link);

        if (catalog_entry_is_base(entry) != wants_base ||
            (!wants_base && !text_equal(entry->team, request->team)) || entry->created_at_ms > until_ms)
            continue;
        if ((int64_t)json_array_size(page) == limit) {
            set_next_token(request, entry->created_at_ms);
            break;
        }
        json_array_append_new(page, describe(request, entry));
    }
    return replied(http_reply_json(request->http, 200, page));
}

int handle_list_templates(struct request *request, struct error *err)
{
    return list(request, false, INT64_MAX, INT64_MAX);
}

int handle_list_default_templates(struct request *request, struct error *err)
{
    return list(request, true, INT64_MAX, INT64_MAX);
}

int handle_list_templates_v2(struct request *request, struct error *err)
{
    int64_t limit, until_ms;

    return read_page(request, &limit, &until_ms, err) ?: list(request, false, limit, until_ms);
}

int handle_get_template(struct request *request, struct error *err)
{
    struct catalog_entry *entry;
    json_t *page;

    if (find_template(request, buffer_text(&request->path_name), &entry, err) < 0 ||
        page_of_builds(request, entry->id, &page, err) < 0)
        return err->code;

    json_t *description = describe(request, entry);
    json_object_set_new(description, "builds", page);
    return replied(http_reply_json(request->http, 200, description));
}

int handle_get_template_v2(struct request *request, struct error *err)
{
    struct catalog_entry *entry;

    return find_template(request, buffer_text(&request->path_name), &entry, err)
               ?: replied(http_reply_json(request->http, 200, describe(request, entry)));
}

int handle_template_alias(struct request *request, struct error *err)
{
    const char *text = buffer_text(&request->path_name);
    _auto_snapshot_ struct snapshot *snapshot = snapshot_find(request->team, text);
    _auto_template_ struct sandbox_template *version = NULL;
    struct catalog_entry *entry;

    if (snapshot)
        return replied(http_reply_json(
            request->http, 200,
            json_pack("{so sb}", "templateID", snapshot_public_id(snapshot), "public", false)));
    if ((strchr(text, ':') && catalog_resolve(request->team, text, &version, err) < 0) ||
        find_template(request, version ? template_text(version, "templateID") : text, &entry, err) < 0)
        return err->code;
    return replied(http_reply_json(
        request->http, 200, json_pack("{ss sb}", "templateID", entry->id, "public", entry->is_public)));
}

int handle_update_template(struct request *request, struct error *err)
{
    static const char *const known[] = {"public", NULL};
    struct catalog_entry *entry;
    char id[CATALOG_ID_SIZE];

    if (request_read_json(request, err) < 0 || refuse_other_fields(request->body, "", known, err) < 0 ||
        find_template(request, buffer_text(&request->path_name), &entry, err) < 0)
        return err->code;

    _auto_json_ json_t *answer = json_pack("{so}", "names", describe_names(entry));
    bool is_public = entry->is_public;

    text_copy(id, sizeof id, entry->id);
    return check_may_change(request, id, err) ?: json_field_bool(request->body, "public", &is_public, err) ?: catalog_set_public(id, is_public, err) ?: replied(http_reply_json(request->http, 200, take_pointer(&answer)));
}

/* With a tag it takes only that, unless no other is left or on its way. */
static int delete_named(const struct request *request, const char *text, struct error *err)
{
    struct template_name name;
    const struct catalog_entry *entry = template_name_parse(request->team, text, &name, err) < 0
                                            ? NULL
                                            : catalog_find(request->team, name.name);
    char id[CATALOG_ID_SIZE];

    if (!entry || (name.has_tag && !catalog_find_tag(entry, name.tag)))
        return error_set(err, -ENOENT,
                         "template or snapshot \"%.200s\" was not found: \"hutch template ls\" and \"hutch "
                         "snapshot ls\" list them",
                         text);
    if (catalog_entry_is_base(entry) && text_equal(name.tag, DEFAULT_TAG))
        return error_set(err, -EACCES, "%s is the server's own template, and cannot be deleted", text);
    text_copy(id, sizeof id, entry->id);

    _auto_json_ json_t *tags = json_pack("[s]", name.tag);
    if (check_may_change(request, id, err) < 0)
        return err->code;
    if (catalog_entry_is_base(entry) ||
        (name.has_tag && (entry->tags.next != entry->tags.previous || template_is_being_built(id))))
        return catalog_remove_tags(id, tags, err);
    if (catalog_delete(id, err) < 0)
        return err->code;
    builds_delete(id);
    return 0;
}

int handle_delete_template(struct request *request, struct error *err)
{
    const char *name = buffer_text(&request->path_name);
    _auto_snapshot_ struct snapshot *snapshot = snapshot_find(request->team, name);

    if (relayed_means_other_snapshot(request, snapshot))
        return error_set(err, -ENOENT, "snapshot \"%.100s\" has been replaced or deleted meanwhile", name);
    return (snapshot ? snapshot_forget(snapshot, err) : delete_named(request, name, err))
               ?: replied(http_reply_empty(request->http, 204));
}
