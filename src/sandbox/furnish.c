#include "sandbox/furnish.h"

#include "sandbox/body.h"
#include "sandbox/template_transit.h"
#include "sandbox/workshop.h"

#define FILES "/files"
#define SITE "/site-layer"
#define GVISOR "/gvisor"
#define MACHINE "/machine"

static int start_on_parts(struct aide *workshop, struct attachment files, const char *id, struct error *err)
{
    const struct attachment parts[] = {files, attach_part(id, PART_SITE, SITE),
                                       attach_part(id, PART_GVISOR, GVISOR),
                                       attach_part(id, PART_MACHINE, MACHINE)};

    return workshop_start(workshop, parts, ARRAY_SIZE(parts), err);
}

static int furnish(struct sandbox_template *tree, bool with_disk, struct error *err)
{
    _auto_aide_ struct aide workshop = {0};

    if (start_on_parts(&workshop, attach_view(tree->id, NULL, FILES), tree->id, err) < 0)
        return err->code;
    if (!tree->has_site && tool_run(&workshop, "furnish",
                                    json_pack("{ss ss ss ss ss}", "site", "/site", "tree", FILES, "into",
                                              SITE, "gvisor_into", GVISOR, "gvisor_sudo", "/.hutch/agent"),
                                    NULL, NULL, err) < 0)
        return err->code;
    tree->has_site = true;
    if (with_disk && tool_run(&workshop, "machine",
                              json_pack("{ss ss ss sb}", "tree", FILES, "site_layer", SITE, "into", MACHINE,
                                        "with_disk", true),
                              NULL, NULL, err) < 0)
        return err->code;
    tree->has_disk |= with_disk;
    return 0;
}

static bool is_furnished(const struct sandbox_template *tree, enum isolation isolation)
{
    return isolation_is_machine(isolation) ? tree->has_disk : tree->has_site;
}

int template_furnish(struct sandbox_template *from, enum isolation isolation, struct error *err)
{
    struct sandbox_template *tree = template_tree(from);

    if (template_bring(from, err) < 0)
        return err->code;
    if (is_furnished(tree, isolation))
        return 0;

    _auto_lock_ struct lock *turn = lock_take(&tree->furnishing);
    if (is_furnished(tree, isolation) || furnish(tree, isolation_is_machine(isolation), err) == 0)
        return 0;
    error_prepend(err, "cannot fit the template to this host");
    return err->code;
}

int template_tree_remove(const char *id, struct error *err)
{
    /* One at a time, so that a prune leaves uid ranges and the disk to others. */
    static struct lock removing = LOCK_INIT(removing);
    _auto_lock_ struct lock *turn = lock_take(&removing);
    _auto_aide_ struct aide workshop = {0};

    if (start_on_parts(&workshop, attach_part(id, PART_FILES, FILES), id, err) < 0 ||
        tool_run(&workshop, "clear", json_pack("{s[ssss]}", "roots", FILES, SITE, GVISOR, MACHINE), NULL,
                 NULL, err) < 0)
        return err->code;
    aide_stop(&workshop);
    return warden_ask(WARDEN_DELETE_TREE, id, err) < 0 ? warden_failed(err) : 0;
}
