#include "cli/run_profile.h"

#include "base/text.h"
#include "cli/client/client.h"
#include "cli/profile/profile.h"
#include "cli/profile/provider.h"
#include "cli/template/build.h"

bool run_profile_exists(const char *name, struct buffer *names)
{
    if (names) {
        _auto_json_ json_t *all = profile_names();

        for (size_t i = 0; i < json_array_size(all); i++)
            buffer_printf(names, "%s%s", i > 0 ? ", " : "", json_string_value(json_array_get(all, i)));
    }
    return profile_exists(name);
}

/* Each shipped profile has a recipe of its name. The create would build that too, but in silence. */
static int build_if_missing(const struct command *command, const char *template, struct error *err)
{
    _auto_json_ json_t *templates = NULL;

    if (!profile_is_shipped(template))
        return 0;
    if (endpoint_call(&command->server, "GET", "/hutch/v1/templates", NULL, &templates, err) < 0)
        return err->code;
    for (size_t i = 0; i < json_array_size(templates); i++)
        if (text_equal(reply_text(json_array_get(templates, i), "id"), template))
            return 0;
    cli_fail("building the template %s, for this first use only", template);
    return template_build_aside(&command->server, template, err);
}

static void add_what_is_open(const json_t *profile, struct run_plan *plan)
{
    const json_t *command = json_object_get(profile, "command");

    for (size_t i = 0; i < json_array_size(command); i++)
        json_array_insert(plan->words, i, json_array_get(command, i));
    json_array_extend(plan->allowed, json_object_get(profile, "allow"));
    json_array_extend(plan->secrets, json_object_get(profile, "secrets"));
    json_object_update_missing(plan->environment, json_object_get(profile, "environment"));
    json_object_update_missing(plan->metadata, json_object_get(profile, "metadata"));
}

int run_profile_fill_plan(const char *name, const struct command *command, struct run_plan *plan,
                          struct error *err)
{
    /* The plan borrows the template's name from it. */
    static json_t *profile;

    if (profile_load(name, &profile, err) < 0)
        return err->code;
    add_what_is_open(profile, plan);
    if (provider_fill_plan(name, profile, &command->server, plan, err) < 0)
        return err->code;
    /* A profile's list is all that it may reach, even if that is nothing and the server's default is public.
     */
    if (json_array_size(plan->allowed) == 0 && !json_object_get(plan->metadata, "hutch.egress"))
        json_array_append_new(plan->allowed, json_string("deny"));
    plan->template = plan->template ?: json_string_value(json_object_get(profile, "template"));
    return plan->template ? build_if_missing(command, plan->template, err) : 0;
}
