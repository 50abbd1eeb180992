#include "cli/cli.h"

#include "base/config.h"
#include "base/file.h"
#include "base/json.h"
#include "base/local_server.h"
#include "base/memory.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>

static const char usage[] =
    "usage: hutch env [--state-dir DIR] [--json | --ca]\n"
    "\n"
    "Prints the variables that point the E2B SDKs, and hutch's own commands, at the running server:\n"
    "\n"
    "  eval \"$(sudo hutch env)\"\n"
    "\n"
    "  --state-dir DIR   the server's (" DEFAULT_STATE_DIR ")\n"
    "  --json            as one object\n"
    "  --ca              print the certificate of the local CA instead, for clients to trust\n";

static void add_export(struct buffer *out, const char *name, const char *value)
{
    bool is_plain = strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789_:/.-") == strlen(value);

    buffer_printf(out, "export %s=%s", name, is_plain ? "" : "'");
    for (; *value; value++)
        buffer_printf(out, *value == '\'' ? "'\\%c'" : "%c", *value);
    buffer_add_text(out, is_plain ? "\n" : "'\n");
}

static int describe_server(const char *state_dir, bool as_json, struct buffer *out, struct error *err)
{
    struct local_server server;
    const char *name;
    json_t *value;
    int r = local_server_find(state_dir, &server, err);

    if (r < 0)
        return r;

    _auto_json_ json_t *variables = json_pack(
        "{ss ss ss ss ss}", "E2B_API_URL", server.public_url, "E2B_SANDBOX_URL", server.public_url,
        "E2B_VOLUME_API_URL", server.public_url, "E2B_DOMAIN", server.domain, "E2B_API_KEY", server.api_key);
    if (as_json) {
        json_write(out, variables);
        buffer_add_u8(out, '\n');
        return 0;
    }
    json_object_foreach (variables, name, value)
        add_export(out, name, json_string_value(value));
    return 0;
}

static int read_ca(const char *state_dir, struct buffer *out, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/%s", state_dir, STATE_CA_FILE);
    int r = file_read(AT_FDCWD, path, MIB, out);

    if (r == -ENOENT)
        return error_set(
            err, r,
            "there is no local CA in %s: a server makes it at its first start without tls.certificate",
            state_dir);
    return r < 0 ? error_system(err, r, "read %s", path) : 0;
}

int command_env(int argc, char **argv)
{
    static const struct option options[] = {
        {"state-dir", required_argument, NULL, 'd'},
        {"json", no_argument, NULL, 'j'},
        {"ca", no_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    _auto_buffer_ struct buffer out = {0};
    const char *state_dir = DEFAULT_STATE_DIR;
    bool as_json = false, wants_ca = false;
    struct error err;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'd')
            state_dir = optarg;
        else if (option == 'j')
            as_json = true;
        else if (option == 'c')
            wants_ca = true;
        else if (option == 'h')
            return fputs(usage, stdout) < 0;
        else
            return cli_bad_option(usage, option, argv);
    }
    if (optind < argc)
        return cli_wrong_call(usage, "env takes no argument \"%s\"", argv[optind]);
    if (as_json && wants_ca)
        return cli_wrong_call(usage, "--json and --ca do not go together");

    if ((wants_ca ? read_ca(state_dir, &out, &err) : describe_server(state_dir, as_json, &out, &err)) < 0)
        return cli_fail("%s", err.message);

    int r = fd_write_all(STDOUT_FILENO, out.data, out.size);
    return r < 0 ? cli_fail("cannot write to standard output: %s", strerror(-r)) : EXIT_SUCCESS;
}
