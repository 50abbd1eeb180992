#include "cli/run_options.h"

#include "base/text.h"
#include "base/units.h"
#include "cli/run_profile.h"
#include "tree/path.h"

#include <inttypes.h>

static const char usage[] =
    "usage: hutch run [OPTION]... [--] [COMMAND [ARGUMENT]...]\n"
    "       hutch run [OPTION]... PROFILE DIR [OPTION]... [-- ARGUMENT...]\n"
    "Runs a command, a login shell or a profile's agent in a fresh sandbox. Afterwards the sandbox is\n"
    "killed, or paused if it has a workspace.\n\n"
    "      --workspace DIR     show DIR at /workspace, and keep what changes there in the sandbox\n"
    "      --write             change DIR itself\n"
    "      --mount HOST:GUEST[:ro]\n"
    "                          show a further folder, to be changed in place or only read\n"
    "      --copy              copy the folders, also where they could be mounted\n"
    "      --publish [LOCAL:]PORT\n"
    "                          reach the sandbox's port at 127.0.0.1, by HTTP\n"
    "      --template NAME     start from this template or snapshot (default: base)\n"
    "      --isolation TIER    container, gvisor, microvm or pod\n"
    "      --metadata KEY=VALUE\n"
    "                          label the sandbox, or set a hutch.* option\n"
    "      --allow HOST        let it reach a name, an address or a @preset; or \"public\"\n"
    "      --secret NAME       give it a placeholder for that secret, in the variable NAME\n"
    "      --volume NAME:PATH  mount a volume\n"
    "      --cpus N            such as 2 or 0.5\n"
    "      --memory SIZE       such as 512M or 2G\n"
    "      --disk SIZE\n"
    "      --timeout DURATION  end it after this long, such as 90s or 2h\n"
    "      --keep              print its id on stderr and leave it running until --timeout,\n"
    "                          or for five minutes after the command\n" FOREGROUND_USAGE;

enum {
    OPTION_TEMPLATE = OPTION_FIRST_OWN,
    OPTION_ISOLATION,
    OPTION_METADATA,
    OPTION_ALLOW,
    OPTION_SECRET,
    OPTION_CPUS,
    OPTION_MEMORY,
    OPTION_DISK,
    OPTION_TIMEOUT,
    OPTION_VOLUME,
    OPTION_KEEP,
    OPTION_WORKSPACE,
    OPTION_WRITE,
    OPTION_MOUNT,
    OPTION_COPY,
    OPTION_PUBLISH
};

static int set_cpus(struct run_options *run, const char *text)
{
    uint64_t thousandths;

    if (!units_parse_thousandths(text, &thousandths) || thousandths == 0)
        return cli_wrong_call(usage, "--cpus takes a number such as 2 or 0.5, not \"%s\"", text);
    json_object_set_new(run->plan.metadata, "hutch.cpus", json_text(text));
    return GO_ON;
}

static int set_size(struct run_options *run, const char *option, const char *key, const char *text)
{
    uint64_t megabytes;
    int status = command_read_megabytes(&run->foreground.command, option, text, &megabytes);

    if (status == GO_ON)
        json_object_set_new(run->plan.metadata, key, json_sprintf("%" PRIu64, megabytes));
    return status;
}

static int add_volume(struct run_options *run, const char *text)
{
    const char *colon = strchr(text, ':');

    if (!colon || colon == text || colon[1] != '/')
        return cli_wrong_call(
            usage, "--volume takes a name and an absolute path, as in cache:/data, not \"%s\"", text);
    json_array_append_new(run->volumes,
                          json_pack("{so so}", "name", json_bytes(cursor_of(text, (size_t)(colon - text))),
                                    "path", json_text(colon + 1)));
    return GO_ON;
}

static int add_folder(struct run_options *run, struct folder folder)
{
    if (run->folders.count == FOLDERS_MAX)
        return cli_wrong_call(usage, "a sandbox takes at most %d folders", FOLDERS_MAX);
    run->folders.items[run->folders.count++] = folder;
    return GO_ON;
}

/* It is read from its end, so that the folder on this machine may have colons. */
static int add_mount(struct run_options *run, const char *text)
{
    struct buffer *room = &run->texts[MIN_OF(run->folders.count, FOLDERS_MAX - 1)];
    _auto_buffer_ struct buffer whole = {0}, guest = {0};
    const char *ending = strrchr(text, ':') ?: "";
    bool is_read_only = text_equal(ending, ":ro");

    buffer_add(&whole, text, strlen(text) - (is_read_only || text_equal(ending, ":rw") ? strlen(ending) : 0));

    const char *host = buffer_text(&whole), *colon = strrchr(host, ':');
    if (colon && colon > host && colon[1] == '/')
        path_add(&guest, colon + 1);
    if (guest.size == 0)
        return cli_wrong_call(
            usage, "--mount takes a folder and an absolute path, as in data:/data:ro, not \"%s\"", text);
    buffer_printf(room, "%s%c%.*s", buffer_text(&guest), 0, (int)(colon - host), host);
    return add_folder(run, (struct folder){.given = buffer_text(room) + guest.size + 1,
                                           .guest_path = buffer_text(room),
                                           .access = is_read_only ? FOLDER_READ_ONLY : FOLDER_IN_PLACE});
}

static int add_port(struct run_options *run, const char *text)
{
    if (run->port_count == PUBLISHED_PORTS_MAX)
        return cli_wrong_call(usage, "at most %d ports can be published", PUBLISHED_PORTS_MAX);
    if (!publish_parse(text, &run->ports[run->port_count++]))
        return cli_wrong_call(
            usage, "--publish takes a port of the sandbox's own, as in 8000 or 9000:80, not \"%s\"", text);
    return GO_ON;
}

static int take_option(struct run_options *run, int option, char **argv)
{
    switch (option) {
    case OPTION_TEMPLATE:
        run->plan.template = optarg;
        return GO_ON;
    case OPTION_ISOLATION:
        json_object_set_new(run->plan.metadata, "hutch.isolation", json_text(optarg));
        return GO_ON;
    case OPTION_METADATA:
        return command_add_pair(&run->foreground.command, "--metadata", optarg, &run->plan.metadata);
    case OPTION_ALLOW:
    case OPTION_SECRET:
        json_array_append_new(option == OPTION_ALLOW ? run->plan.allowed : run->plan.secrets,
                              json_text(optarg));
        return GO_ON;
    case OPTION_CPUS:
        return set_cpus(run, optarg);
    case OPTION_MEMORY:
        return set_size(run, "--memory", "hutch.memory_mb", optarg);
    case OPTION_DISK:
        return set_size(run, "--disk", "hutch.disk_mb", optarg);
    case OPTION_TIMEOUT:
        return command_read_timeout(&run->foreground.command, optarg, &run->timeout_seconds);
    case OPTION_VOLUME:
        return add_volume(run, optarg);
    case OPTION_KEEP:
        run->keep = true;
        return GO_ON;
    case OPTION_WORKSPACE:
        if (run->plan.workspace)
            return cli_wrong_call(usage, "there is only one workspace: add further folders with --mount");
        run->plan.workspace = optarg;
        return GO_ON;
    case OPTION_WRITE:
        run->plan.writes_in_place = true;
        return GO_ON;
    case OPTION_MOUNT:
        return add_mount(run, optarg);
    case OPTION_COPY:
        run->folders.must_copy = true;
        return GO_ON;
    case OPTION_PUBLISH:
        return add_port(run, optarg);
    default:
        return foreground_option(&run->foreground, option, argv);
    }
}

/* Takes the options after (*words)[0], and moves *words past them. */
static int take_options(struct run_options *run, char ***words, bool *ret_saw_dashes)
{
    static const struct option options[] = {
        {"template", required_argument, NULL, OPTION_TEMPLATE},
        {"isolation", required_argument, NULL, OPTION_ISOLATION},
        {"metadata", required_argument, NULL, OPTION_METADATA},
        {"allow", required_argument, NULL, OPTION_ALLOW},
        {"secret", required_argument, NULL, OPTION_SECRET},
        {"cpus", required_argument, NULL, OPTION_CPUS},
        {"memory", required_argument, NULL, OPTION_MEMORY},
        {"disk", required_argument, NULL, OPTION_DISK},
        {"timeout", required_argument, NULL, OPTION_TIMEOUT},
        {"volume", required_argument, NULL, OPTION_VOLUME},
        {"keep", no_argument, NULL, OPTION_KEEP},
        {"workspace", required_argument, NULL, OPTION_WORKSPACE},
        {"write", no_argument, NULL, OPTION_WRITE},
        {"mount", required_argument, NULL, OPTION_MOUNT},
        {"copy", no_argument, NULL, OPTION_COPY},
        {"publish", required_argument, NULL, OPTION_PUBLISH},
        FOREGROUND_OPTIONS,
    };
    int status = GO_ON, count = 0, taken = 1, option;

    while ((*words)[count])
        count++;
    optind = 0;
    while (status == GO_ON &&
           (option = getopt_long(count, *words, FOREGROUND_SHORT_OPTIONS, options, NULL)) != -1) {
        status = take_option(run, option, *words);
        taken = optind;
    }
    *ret_saw_dashes = optind > taken;
    *words += optind;
    return status;
}

static bool is_folder(const char *path)
{
    struct stat st;

    return path && stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

/* Only a template that the user names can have a program that is called like a profile. */
static int take_profile(struct run_options *run, char ***words)
{
    const char *name = (*words)[0], *folder = (*words)[1];
    _auto_buffer_ struct buffer names = {0};
    bool saw_dashes;

    if (!run_profile_exists(name, &names)) {
        if (names.size > 0 && !strchr(name, '/') && is_folder(folder))
            buffer_printf(&run->hint, ", and it is no profile: choose one of %s", buffer_text(&names));
        return GO_ON;
    }
    if (run->plan.template && !is_folder(folder))
        return GO_ON;
    if (!folder || *folder == '-')
        return cli_wrong_call(usage, "%s needs a folder to work on, as in \"hutch run %s .\"", name, name);
    run->profile = name;
    run->plan.workspace = folder;
    ++*words;
    return take_options(run, words, &saw_dashes);
}

static int check_apart(const char *a, const char *b)
{
    if (path_is_within(a, b) || path_is_within(b, a))
        return cli_wrong_call(usage, "%s and %s overlap in the sandbox: give each folder a place of its own",
                              a, b);
    return GO_ON;
}

static int check_folders(const struct run_options *run)
{
    int status = GO_ON;

    for (size_t i = 0; i < run->folders.count; i++) {
        const char *path = run->folders.items[i].guest_path;

        for (size_t j = 0; j < i && status == GO_ON; j++)
            status = check_apart(path, run->folders.items[j].guest_path);
        for (size_t j = 0; j < json_array_size(run->volumes) && status == GO_ON; j++) {
            _auto_buffer_ struct buffer volume = {0};

            path_add(&volume, reply_text(json_array_get(run->volumes, j), "path"));
            status = check_apart(path, buffer_text(&volume));
        }
    }
    return status;
}

static int add_workspace(struct run_options *run)
{
    if (!run->plan.workspace)
        return run->plan.writes_in_place ? cli_wrong_call(usage, "--write needs --workspace DIR") : GO_ON;
    run->foreground.workdir = run->foreground.workdir ?: WORKSPACE_PATH;
    return add_folder(
        run, (struct folder){.given = run->plan.workspace,
                             .guest_path = WORKSPACE_PATH,
                             .access = run->plan.writes_in_place ? FOLDER_IN_PLACE : FOLDER_PRIVATE});
}

int run_options_parse(struct run_options *run, int argc, char **argv)
{
    bool saw_dashes;

    run->foreground.command.usage = usage;
    run->volumes = json_array();
    run->plan = (struct run_plan){.words = json_array(),
                                  .environment = json_object(),
                                  .allowed = json_array(),
                                  .secrets = json_array(),
                                  .metadata = json_object()};
    run->foreground.environment = run->plan.environment;

    int status = take_options(run, &argv, &saw_dashes);
    if (status == GO_ON && *argv && !saw_dashes && !run->plan.workspace)
        status = take_profile(run, &argv);
    if (status != GO_ON || (status = add_workspace(run)) != GO_ON)
        return status;
    for (; *argv; argv++)
        json_array_append_new(run->plan.words, json_text(*argv));
    run->foreground.if_not_found = run->hint.size > 0 ? buffer_text(&run->hint) : NULL;
    return check_folders(run);
}

void run_options_free(struct run_options *run)
{
    json_decref(run->plan.words);
    json_decref(run->plan.environment);
    json_decref(run->plan.allowed);
    json_decref(run->plan.secrets);
    json_decref(run->plan.metadata);
    json_decref(run->volumes);
    folders_free(&run->folders);
    for (size_t i = 0; i < ARRAY_SIZE(run->texts); i++)
        buffer_free(&run->texts[i]);
    buffer_free(&run->hint);
}
