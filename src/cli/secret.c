#include "base/file.h"
#include "base/list.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/client/table.h"
#include "http/url.h"

#include <stdio.h>

#define VALUE_SIZE_MAX (64 * KIB)
#define TYPED_SIZE_MAX 4094 /* a terminal cuts a line one byte later, without a word */

static const char usage[] =
    "usage: hutch secret set NAME [--host HOST]... | ls | rm NAME\n"
    "Keeps credentials outside of sandboxes. \"set\" reads the value from standard input.\n"
    "\"hutch run --secret NAME\" then gives a sandbox a placeholder for it, in the variable NAME.\n\n"
    "      --host HOST         where the value may be sent. Without any, a new secret may go anywhere,\n"
    "                          and one that exists keeps its hosts\n" COMMON_USAGE;

struct secret {
    struct command command;
    const char *name;
    json_t *hosts;
    struct buffer value;
};

static struct secret *secret_of(struct command *command)
{
    return container_of(command, struct secret, command);
}

static int read_value(const char *name, struct buffer *value, struct error *err)
{
    char prompt[200];
    int r = 0;

    if (isatty(STDIN_FILENO)) {
        snprintf(prompt, sizeof prompt, "Value of %.128s: ", name);
        buffer_add_text(value, getpass(prompt) ?: "");
        if (value->size > TYPED_SIZE_MAX)
            return error_set(err, -E2BIG, "a terminal passes on only %d bytes of a value: pipe it in",
                             TYPED_SIZE_MAX);
    } else if ((r = fd_read_all(STDIN_FILENO, VALUE_SIZE_MAX + sizeof "\xEF\xBB\xBF\r\n", value)) < 0) {
        return error_system(err, r, "read a value of up to %llu KiB from standard input",
                            VALUE_SIZE_MAX / KIB);
    }

    /* As editors and `echo` leave it. */
    if (text_after(buffer_text(value), "\xEF\xBB\xBF"))
        buffer_drop_front(value, 3);
    while (value->size > 0 && (value->data[value->size - 1] == '\n' || value->data[value->size - 1] == '\r'))
        buffer_truncate(value, value->size - 1);

    struct cursor rest = buffer_cursor(value);
    for (uint32_t c; utf8_next(&rest, &c);)
        ;
    if (rest.size > 0 || strlen(buffer_text(value)) != value->size)
        return error_set(err, -EINVAL, "the value is not UTF-8 text: save it as that, and not as UTF-16");
    return value->size > 0 ? 0 : error_set(err, -EINVAL, "there is no value on standard input: pipe it in");
}

static int call_on_secret(struct secret *secret, const char *method, json_t *body, json_t **ret,
                          struct error *err)
{
    _auto_buffer_ struct buffer target = {0};

    buffer_add_text(&target, "/secrets/");
    url_encode(&target, secret->name);
    return endpoint_call(&secret->command.server, method, buffer_text(&target), body, ret, err);
}

static json_t *with_id(json_t *description)
{
    json_object_set(description, "id", json_object_get(description, "secretID"));
    return description;
}

static int set_secret(struct command *command, struct error *err)
{
    struct secret *secret = secret_of(command);
    _auto_json_ json_t *reply = NULL,
                       *body = json_pack("{ss sO*}", "value", buffer_text(&secret->value), "hosts",
                                         json_array_size(secret->hosts) > 0 ? secret->hosts : NULL);

    int r = call_on_secret(secret, "POST", json_incref(body), &reply, err);
    if (r == -ENOENT) {
        json_object_set_new(body, "name", json_text(secret->name));
        r = endpoint_call(&command->server, "POST", "/secrets", json_incref(body), &reply, err);
    }
    if (r < 0) {
        error_prepend(err, "cannot set the secret %s", secret->name);
        return r;
    }
    if (json_array_size(json_object_get(reply, "hosts")) == 0)
        cli_fail("%s has no hosts, so a sandbox can send it anywhere that it may reach: --host binds it",
                 secret->name);
    return command->json ? console_write_json(json_incref(with_id(reply)), err) : 0;
}

static int remove_secret(struct command *command, struct error *err)
{
    struct secret *secret = secret_of(command);
    int r = call_on_secret(secret, "DELETE", NULL, NULL, err);

    return r == 0 && command->json
               ? console_write_json(json_pack("{so}", "name", json_text(secret->name)), err)
               : r;
}

static int list_secrets(struct command *command, struct error *err)
{
    static const char *const headings[] = {"NAME", "UPDATED", "HOSTS"};
    _auto_(table_free) struct table table = table_with(headings, ARRAY_SIZE(headings));
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *secrets = NULL;
    json_t *secret;
    size_t i;

    if (endpoint_list(&command->server, "/secrets", "", &secrets, err) < 0)
        return err->code;
    json_array_foreach (secrets, i, secret) {
        _auto_buffer_ struct buffer hosts = {0};

        reply_join(json_object_get(with_id(secret), "hosts"), "(any)", &hosts);
        table_add(&table, reply_text(secret, "name"));
        table_add(&table, reply_text(secret, "updatedAt"));
        table_add(&table, buffer_text(&hosts));
    }
    table_format(&table, &text);
    return command->json ? console_write_json(json_incref(secrets), err)
                         : console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

static int perform(struct secret *secret, const char *action, int name_count)
{
    bool is_set = text_equal(action, "set");
    struct error err;

    if (!is_set && json_array_size(secret->hosts) > 0)
        return cli_wrong_call(usage, "--host goes with \"secret set\"");
    if (text_equal(action, "ls") && name_count == 0)
        return command_perform(&secret->command, list_secrets);
    if (is_set && name_count > 1)
        return cli_wrong_call(
            usage,
            "the value comes from standard input, where other users and your shell's history cannot see it");
    if ((!is_set && !text_equal(action, "rm")) || name_count != 1 || !*secret->name)
        return cli_wrong_call(usage, "secret needs \"set NAME\", \"ls\" or \"rm NAME\"");
    if (strchr(secret->name, '='))
        return cli_wrong_call(usage, "give the name alone, and the value on standard input");
    if (is_set && read_value(secret->name, &secret->value, &err) < 0)
        return cli_fail("%s", err.message);
    return command_perform(&secret->command, is_set ? set_secret : remove_secret);
}

int command_secret(int argc, char **argv)
{
    static const struct option options[] = {{"host", required_argument, NULL, OPTION_FIRST_OWN},
                                            COMMON_OPTIONS};
    _auto_json_ json_t *hosts = json_array();
    struct secret secret = {.command.usage = usage, .hosts = hosts};
    int status;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == OPTION_FIRST_OWN)
            command_add_list(optarg, hosts);
        else if ((status = command_common_option(&secret.command, option, argv)) != GO_ON)
            return status;
    }
    secret.name = argc - optind > 1 ? argv[optind + 1] : "";
    status = perform(&secret, optind < argc ? argv[optind] : "", argc - optind - 1);
    buffer_wipe(&secret.value);
    return status;
}
