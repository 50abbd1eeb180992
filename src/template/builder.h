/*
 * Carries out a build's order, which is a JSON object with one of
 *
 *   image                         a name in a registry
 *   archive, archiveName          an upload
 *   dockerfile, context, args, target
 *   recipe                        one of the server's own
 *   steps, fromImage or fromTemplate, fromImageRegistry      as E2B's SDKs send them
 *
 * and any of logins, startCmd, readyCmd, force, pull and pool. The routes have checked its types.
 */
#pragma once

#include "sandbox/workshop.h"
#include "template/build.h"

/* On failure, `ret_output` may have the last that a command wrote. */
int builder_run(struct build *build, struct buffer *ret_output, struct error *err);

/* The rest is for the builder's own files. */

struct builder {
    struct build *build;
    json_t *order;
    const char *team;
    struct tool_listener listener;
    struct buffer *last_output;
    bool ignores_cache;
    struct aide uploads; /* a workshop with the store, once it is needed */
    json_t *unpacked;    /* the uploads that it has unpacked */
};

/* Files on their way to being a template. */
struct stage {
    struct sandbox_template *tree;
    struct snapshot *changes; /* NULL: none */
    json_t *details;
    bool declares_start; /* by a CMD or an ENTRYPOINT */
};

#define _auto_stage_ _auto_(stage_free)

/* In origin.c. A template of that name, else an image. */
int stage_from_name(struct builder *builder, const char *name, struct stage *ret, struct error *err);
int stage_from_template(struct builder *builder, const char *name, struct stage *ret, struct error *err);
/* Unless `anew`, one that was pulled before is taken as it is. */
int stage_from_image(struct builder *builder, const char *name, bool anew, struct stage *ret,
                     struct error *err);
int stage_from_archive(struct builder *builder, struct stage *ret, struct error *err);
/* Whether it is E2B's name for base. */
bool is_base_image(const char *name);

/* In stage.c. */
struct stage stage_copy(const struct stage *stage);
void stage_free(struct stage *stage);
/* The same for the same files. */
const char *stage_identity(const struct stage *stage);
#define STAGE_BEFORE "/before"
#define STAGE_AFTER "/after"
/* An aide that has its tree at STAGE_BEFORE, and that with its changes at STAGE_AFTER. */
int stage_open_reader(const struct stage *stage, struct aide *ret, struct error *err);
/* Makes its changes a tree of their own. */
int stage_commit(struct stage *stage, struct error *err);
/* Before its first step: copies a tree that can have no other on top of it. */
int stage_make_room(struct stage *stage, struct error *err);
/* Makes its working folder if that is missing, as Docker does when a container starts. */
int stage_ensure_workdir(struct builder *builder, struct stage *stage, struct error *err);

/*
 * In step.c. `action` is as dockerfile.h has it, or {"kind": "chore", "argv"}. A copy reads `source` if that
 * is not NULL, and else the upload that "upload" names.
 */
int step_perform(struct builder *builder, struct stage *stage, json_t *action, const struct stage *source,
                 struct error *err);

/* In copy.c. Adds to `parts` all that the result depends on besides the action. */
int copy_describe(struct builder *builder, json_t *action, const struct stage *source, json_t *parts,
                  struct error *err);
int copy_perform(struct builder *builder, json_t *action, const struct stage *source, struct sandbox *sandbox,
                 struct error *err);

/* In plan_dockerfile.c and plan_e2b.c. */
int plan_dockerfile(struct builder *builder, struct stage *ret, struct error *err);
int plan_e2b(struct builder *builder, struct stage *ret, struct error *err);
