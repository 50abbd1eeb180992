#include "base/list.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/client/console.h"
#include "cli/client/table.h"
#include "cli/template/build.h"
#include "cli/template/export.h"
#include "http/url.h"

#include <inttypes.h>

static const char usage[] =
    "usage: hutch template build NAME [--image REF | DIR] | ls | rm NAME... | export NAME FILE | pool NAME N "
    "| prune\n"
    "Makes and keeps what sandboxes start from. A NAME may end in :TAG.\n\n"
    "  build NAME --image REF  from a registry, or from oci:DIR[:NAME], oci-archive:FILE[:NAME] or\n"
    "                          docker-archive:FILE[:NAME]. Logins are those of \"docker login\"\n"
    "  build NAME DIR          from the Dockerfile in DIR\n"
    "  build NAME              again, from a recipe that the server has, such as base\n"
    "  export NAME FILE        write it as an OCI archive; - is standard output\n"
    "  pool NAME N             keep N sandboxes of it started and waiting\n"
    "  prune                   delete cached steps and layers that no template needs\n\n"
    "  -f, --file FILE         another Dockerfile; - is standard input\n"
    "      --build-arg K[=V]   the value of an ARG; without V, from the environment\n"
    "      --target STAGE      stop at that stage\n"
    "      --tag TAG           give the build this tag too\n"
    "      --no-cache          run every step anew\n"
    "      --pull              ask the registry again for images that FROM has pulled before\n"
    "      --start CMD         what every sandbox begins with running; '' for nothing\n"
    "      --ready CMD         succeeds once the start command is ready\n"
    "      --cpus N            for each sandbox\n"
    "      --memory SIZE       for each sandbox, such as 512M or 2G\n"
    "      --pool N            as \"template pool\"\n" COMMON_USAGE;

enum {
    OPTION_IMAGE = OPTION_FIRST_OWN,
    OPTION_BUILD_ARG,
    OPTION_TARGET,
    OPTION_TAG,
    OPTION_NO_CACHE,
    OPTION_PULL,
    OPTION_START,
    OPTION_READY,
    OPTION_CPUS,
    OPTION_MEMORY,
    OPTION_POOL,
};

struct template_command {
    struct command command;
    char **words; /* after the action; ends with NULL */
    const char *image, *file;
    json_t *request, *args;
    struct source source;
};

static struct template_command *template_of(struct command *command)
{
    return container_of(command, struct template_command, command);
}

static int list_templates(struct command *command, struct error *err)
{
    static const char *const headings[] = {"NAME", "IMAGE", "SIZE", "WARM", "BUILT", "START"};
    _auto_(table_free) struct table table = table_with(headings, ARRAY_SIZE(headings));
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *templates = NULL;
    char size[SIZE_TEXT_SIZE];
    json_t *item;
    size_t i;

    if (endpoint_call(&command->server, "GET", "/hutch/v1/templates", NULL, &templates, err) < 0)
        return err->code;
    json_array_foreach (templates, i, item) {
        _auto_buffer_ struct buffer warm = {0};

        if (json_get_integer(item, "pool") > 0)
            buffer_printf(&warm, "%" PRId64 "/%" PRId64, json_get_integer(item, "warm"),
                          json_get_integer(item, "pool"));
        table_add(&table, reply_text(item, "id"));
        table_add(&table, *reply_text(item, "image") ? reply_text(item, "image") : "-");
        table_add(&table, units_format_size((uint64_t)json_get_integer(item, "sizeBytes"), size));
        table_add(&table, warm.size > 0 ? buffer_text(&warm) : "-");
        table_add(&table, reply_text(item, "createdAt"));
        table_add(&table, *reply_text(item, "startCmd") ? reply_text(item, "startCmd") : "-");
    }
    table_format(&table, &text);
    return command->json ? console_write_json(json_incref(templates), err)
                         : console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

static int remove_templates(struct command *command, struct error *err)
{
    return command_delete_each(command, "/templates/", template_of(command)->words, err);
}

static int export_template(struct command *command, struct error *err)
{
    return template_export(command, template_of(command)->words[0], template_of(command)->words[1], err);
}

static int resize_pool(struct command *command, struct error *err)
{
    const struct template_command *t = template_of(command);
    json_t *size = json_object_get(t->request, "pool");
    _auto_buffer_ struct buffer target = {0};

    buffer_add_text(&target, "/hutch/v1/templates/");
    url_encode(&target, t->words[0]);
    buffer_add_text(&target, "/pool");
    if (endpoint_call(&command->server, "PUT", buffer_text(&target), json_pack("{sO}", "size", size), NULL,
                      err) < 0)
        return err->code;
    return command->json
               ? console_write_json(json_pack("{so sO}", "id", json_text(t->words[0]), "pool", size), err)
               : 0;
}

static int prune(struct command *command, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *reply = NULL;
    char size[SIZE_TEXT_SIZE];

    if (endpoint_call(&command->server, "POST", "/hutch/v1/prune", NULL, &reply, err) < 0)
        return err->code;
    buffer_printf(&text, "Freed %s (cached steps: %" PRIu64 ", trees: %" PRIu64 ")\n",
                  units_format_size((uint64_t)json_get_integer(reply, "freedBytes"), size),
                  (uint64_t)json_get_integer(reply, "steps"), (uint64_t)json_get_integer(reply, "trees"));
    return command->json ? console_write_json(json_incref(reply), err)
                         : console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

static int build_template(struct command *command, struct error *err)
{
    return template_build(command, template_of(command)->request, &template_of(command)->source, err);
}

/* Takes the reference. */
static int set(struct template_command *t, const char *field, json_t *value)
{
    json_object_set_new(t->request, field, value);
    return GO_ON;
}

static int set_pool(struct template_command *t, const char *text)
{
    uint64_t size;

    if (!text_to_u64(cursor_of_string(text), &size) || size > INT32_MAX)
        return cli_wrong_call(usage, "the size of a pool is a whole number, not \"%s\"", text);
    return set(t, "pool", json_integer((json_int_t)size));
}

static int set_cpus(struct template_command *t, const char *text)
{
    uint64_t thousandths;

    if (!units_parse_thousandths(text, &thousandths) || thousandths == 0)
        return cli_wrong_call(usage, "--cpus takes a number such as 2, not \"%s\"", text);
    return set(t, "cpuCount",
               thousandths % 1000 ? json_real((double)thousandths / 1000)
                                  : json_integer((json_int_t)(thousandths / 1000)));
}

static int add_arg(struct template_command *t, const char *text)
{
    if (strchr(text, '=') || !*text)
        return command_add_pair(&t->command, "--build-arg", text, &t->args);

    /* As in Docker, a variable that is not set leaves the ARG its default. */
    const char *value = getenv(text);
    if (value)
        json_object_set_new(t->args, text, json_text(value));
    return GO_ON;
}

static int take_option(struct template_command *t, int option, char **argv)
{
    uint64_t megabytes;
    int status;

    switch (option) {
    case 'f':
        t->file = optarg;
        return GO_ON;
    case OPTION_IMAGE:
        t->image = optarg;
        return GO_ON;
    case OPTION_BUILD_ARG:
        return add_arg(t, optarg);
    case OPTION_TARGET:
        return set(t, "target", json_text(optarg));
    case OPTION_TAG:
        if (!json_object_get(t->request, "tags"))
            set(t, "tags", json_array());
        command_add_list(optarg, json_object_get(t->request, "tags"));
        return GO_ON;
    case OPTION_NO_CACHE:
        return set(t, "force", json_true());
    case OPTION_PULL:
        return set(t, "pull", json_true());
    case OPTION_START:
        return set(t, "startCmd", json_text(optarg));
    case OPTION_READY:
        return set(t, "readyCmd", json_text(optarg));
    case OPTION_CPUS:
        return set_cpus(t, optarg);
    case OPTION_MEMORY:
        status = command_read_megabytes(&t->command, "--memory", optarg, &megabytes);
        return status == GO_ON ? set(t, "memoryMB", json_integer((json_int_t)megabytes)) : status;
    case OPTION_POOL:
        return set_pool(t, optarg);
    default:
        return command_common_option(&t->command, option, argv);
    }
}

/* What can be found wrong here is, before the server is asked for anything. */
static int prepare_build(struct template_command *t)
{
    const char *folder = t->words[1];
    struct error err;

    if (t->image && folder)
        return cli_wrong_call(usage, "give --image or a folder with a Dockerfile, not both");
    if (!folder && (t->file || json_object_size(t->args) > 0 || json_object_get(t->request, "target")))
        return cli_wrong_call(usage, "-f, --build-arg and --target go with \"template build NAME DIR\"");

    set(t, "name", json_text(t->words[0]));
    if (json_object_size(t->args) > 0)
        set(t, "args", json_incref(t->args));
    if ((t->image && source_from_image(t->image, t->request, &t->source, &err) < 0) ||
        (folder && source_from_dockerfile(folder, t->file, t->request, &t->source, &err) < 0))
        return cli_fail("%s", err.message);
    return command_perform(&t->command, build_template);
}

static int perform(struct template_command *t, const char *action, int count)
{
    if (count > 0 && !*t->words[0])
        return cli_wrong_call(usage, "the name of a template cannot be empty");
    if (text_equal(action, "build") && (count == 1 || count == 2))
        return prepare_build(t);
    if (text_equal(action, "build"))
        return cli_wrong_call(usage, "template build needs a NAME, then --image REF or a DIR");
    if (t->image || t->file || json_object_size(t->args) > 0 || json_object_size(t->request) > 0)
        return cli_wrong_call(usage, "only \"template build\" takes options of its own");
    if (text_equal(action, "ls") && count == 0)
        return command_perform(&t->command, list_templates);
    if (text_equal(action, "rm") && count > 0)
        return command_perform(&t->command, remove_templates);
    if (text_equal(action, "prune") && count == 0)
        return command_perform(&t->command, prune);
    if (text_equal(action, "pool") && count == 2)
        return set_pool(t, t->words[1]) == GO_ON ? command_perform(&t->command, resize_pool)
                                                 : EXIT_WRONG_CALL;
    if (!text_equal(action, "export") || count != 2)
        return cli_wrong_call(usage,
                              "template needs \"build NAME\", \"ls\", \"rm NAME\", \"export NAME FILE\", "
                              "\"pool NAME N\" or \"prune\"");
    if (text_equal(t->words[1], "-") && (t->command.json || isatty(STDOUT_FILENO)))
        return cli_wrong_call(usage, "an archive goes neither to a terminal nor among JSON: name a file");
    return command_perform(&t->command, export_template);
}

int command_template(int argc, char **argv)
{
    static const struct option options[] = {{"file", required_argument, NULL, 'f'},
                                            {"image", required_argument, NULL, OPTION_IMAGE},
                                            {"build-arg", required_argument, NULL, OPTION_BUILD_ARG},
                                            {"target", required_argument, NULL, OPTION_TARGET},
                                            {"tag", required_argument, NULL, OPTION_TAG},
                                            {"no-cache", no_argument, NULL, OPTION_NO_CACHE},
                                            {"pull", no_argument, NULL, OPTION_PULL},
                                            {"start", required_argument, NULL, OPTION_START},
                                            {"ready", required_argument, NULL, OPTION_READY},
                                            {"cpus", required_argument, NULL, OPTION_CPUS},
                                            {"memory", required_argument, NULL, OPTION_MEMORY},
                                            {"pool", required_argument, NULL, OPTION_POOL},
                                            COMMON_OPTIONS};
    _auto_json_ json_t *request = json_object(), *args = json_object();
    struct template_command t = {.command.usage = usage, .request = request, .args = args};
    int status = GO_ON, option;

    while (status == GO_ON && (option = getopt_long(argc, argv, ":hf:", options, NULL)) != -1)
        status = take_option(&t, option, argv);
    if (status != GO_ON)
        return status;

    const char *action = optind < argc ? argv[optind++] : "";
    t.words = argv + optind;
    status = perform(&t, action, argc - optind);
    source_free(&t.source);
    return status;
}
