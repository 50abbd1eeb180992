#include "cli/template/logins.h"

#include "base/base64.h"
#include "base/file.h"
#include "base/image_name.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/client/client.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#define DOCKER_HUB_KEY "https://index.docker.io/v1/"
#define TEXT_SIZE_MAX (4 * MIB)

static json_t *read_config(void)
{
    const char *folder = getenv("DOCKER_CONFIG") ?: "";
    _auto_free_ char *path = *folder ? xasprintf("%s/config.json", folder)
                                     : xasprintf("%s/.docker/config.json", getenv("HOME") ?: "");
    _auto_(buffer_wipe) struct buffer text = {0};
    json_t *config = NULL;
    struct error err;

    /* The parser's own message would quote the file, which holds secrets. */
    int r = file_read(AT_FDCWD, path, TEXT_SIZE_MAX, &text);
    if (r < 0 && r != -ENOENT)
        cli_fail("going on without logins: cannot read %s: %s", path, strerror(-r));
    else if (cursor_trim(buffer_cursor(&text)).size > 0 &&
             json_parse(buffer_cursor(&text), &config, &err) < 0)
        cli_fail("going on without logins: %s is not valid JSON", path);
    return config;
}

/* A key may be a URL, and Docker Hub has several names. */
static bool key_means(const char *key, const char *registry)
{
    const char *start = text_after_nocase(key, "https://") ?: text_after_nocase(key, "http://") ?: key;
    _auto_free_ char *host = xmemdup(start, strcspn(start, "/"));
    char authority[AUTHORITY_SIZE];
    struct address address;

    if (!address_parse(host, &address))
        return false;
    address_format(&address, authority);
    if (text_equal(authority, "index." DOCKER_HUB) || text_equal(authority, "registry-1." DOCKER_HUB))
        return text_equal(registry, DOCKER_HUB);
    return text_equal(authority, registry);
}

/* The key that Docker itself would use comes first. Returns it too if there is no other. */
static const char *find_key(json_t *map, const char *registry)
{
    const char *usual = text_equal(registry, DOCKER_HUB) ? DOCKER_HUB_KEY : registry, *key;
    json_t *value;

    if (json_object_get(map, usual))
        return usual;
    json_object_foreach (map, key, value)
        if (key_means(key, registry))
            return key;
    return usual;
}

static json_t *login_in_file(const json_t *entry, const char *registry)
{
    _auto_(buffer_wipe) struct buffer pair = {0};
    const char *auth = reply_text(entry, "auth");

    if (*reply_text(entry, "identitytoken"))
        return json_pack("{ss}", "identitytoken", reply_text(entry, "identitytoken"));
    if (!*auth && !*reply_text(entry, "username"))
        return NULL;
    if (!*auth)
        return json_pack("{ss ss}", "username", reply_text(entry, "username"), "password",
                         reply_text(entry, "password"));

    bool is_decoded = base64_decode(&pair, cursor_trim(cursor_of_string(auth)));
    struct cursor password = cursor_of_string(buffer_text(&pair)), username;
    if (is_decoded && cursor_until(&password, cursor_of_string(":"), &username))
        return json_pack("{so so}", "username", json_bytes(username), "password", json_bytes(password));
    cli_fail("going on without a login for %s: its \"auth\" is not USER:PASSWORD in base64", registry);
    return NULL;
}

/* Returns its wait status, or -errno. */
static int run_helper(const char *program, const char *key, struct buffer *out)
{
    _auto_close_ int input = memory_file(cursor_of_string(key));
    char *argv[] = {(char *)program, "get", NULL};
    posix_spawn_file_actions_t actions;
    int ends[2], status = 0;
    pid_t pid;

    if (input < 0)
        return input;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);

    int spawned = -posix_spawnp(&pid, program, &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    int r = spawned < 0 ? spawned : fd_read_all(ends[0], TEXT_SIZE_MAX, out);
    close(ends[0]);
    if (spawned == 0 && waitpid(pid, &status, 0) < 0)
        return -errno;
    return r < 0 ? r : status;
}

static json_t *login_from_helper(const char *name, const char *key, const char *registry)
{
    _auto_free_ char *program = xasprintf("docker-credential-%s", name);
    _auto_(buffer_wipe) struct buffer text = {0};
    _auto_json_ json_t *reply = NULL;
    struct error err;

    int r = run_helper(program, key, &text);
    if (r < 0)
        cli_fail("cannot run %s for a login to %s: %s", program, registry, strerror(-r));
    else if (r > 0 && !strstr(buffer_text(&text), "credentials not found"))
        cli_fail("%s failed to give a login to %s: run it by hand to see why", program, registry);
    else if (r == 0 && json_parse(buffer_cursor(&text), &reply, &err) < 0)
        cli_fail("%s gave a login to %s that is not JSON", program, registry);

    if (!*reply_text(reply, "Secret"))
        return NULL;
    if (text_equal(reply_text(reply, "Username"), "<token>"))
        return json_pack("{ss}", "identitytoken", reply_text(reply, "Secret"));
    return json_pack("{ss ss}", "username", reply_text(reply, "Username"), "password",
                     reply_text(reply, "Secret"));
}

static json_t *find_login(const json_t *config, const char *registry)
{
    json_t *helpers = json_object_get(config, "credHelpers"), *auths = json_object_get(config, "auths");
    const char *key = find_key(auths, registry);
    /* An empty name in credHelpers keeps that registry out of the credsStore. */
    const char *helper = json_string_value(json_object_get(helpers, find_key(helpers, registry)))
                             ?: reply_text(config, "credsStore");

    return (*helper ? login_from_helper(helper, key, registry) : NULL)
               ?: login_in_file(json_object_get(auths, key), registry);
}

json_t *logins_for(const json_t *images)
{
    _auto_json_ json_t *config = json_array_size(images) > 0 ? read_config() : NULL, *asked = json_object();
    json_t *logins = json_object();

    for (size_t i = 0; i < json_array_size(images); i++) {
        struct image_name name;
        struct error err;

        /* What is not the name of an image may be a template's. */
        if (image_name_parse(json_string_value(json_array_get(images, i)), &name, &err) < 0 ||
            json_object_get(asked, name.registry))
            continue;
        json_object_set_new(asked, name.registry, json_true());

        json_t *login = find_login(config, name.registry);
        if (login)
            json_object_set_new(logins, name.registry, login);
    }
    return logins;
}
