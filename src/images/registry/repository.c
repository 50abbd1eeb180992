#include "images/registry/repository.h"

#include "base/memory.h"
#include "base/text.h"
#include "images/images.h"
#include "images/registry/challenge.h"
#include "images/registry/login.h"
#include "images/registry/manifest.h"

#define DOCKER_HUB_HOST "registry-1.docker.io"

int repository_open(const json_t *order, struct repository *repository, struct error *err)
{
    const char *mirror = order_text(order, "mirror");
    json_t *login = NULL;

    if (image_name_parse(order_text(order, "image"), &repository->image, err) < 0 ||
        json_field_object(order, "login", &login, err) < 0)
        return err->code;

    bool is_on_hub = text_equal(repository->image.registry, DOCKER_HUB);
    address_parse(is_on_hub ? DOCKER_HUB_HOST : repository->image.registry, &repository->address);
    repository->address.tls = true;
    repository->mirror = is_on_hub && *mirror ? mirror : NULL;
    repository->login = login;
    repository->actions = "pull";
    return web_open(order, &repository->web, err);
}

void repository_close(struct repository *repository)
{
    web_close(&repository->web);
    buffer_wipe(&repository->pass.authorization);
    buffer_wipe(&repository->authorization);
}

bool repository_fall_back(struct repository *repository, const struct error *failure)
{
    struct error shown = *failure;

    if (!repository->mirror || failure->code == -ENOSPC || failure->code == -ECANCELED ||
        failure->code == -ENOEXEC || failure->code == -EFBIG)
        return false;
    error_make_printable(&shown);
    tell("Trying Docker Hub, since the mirror failed: %s", shown.message);
    repository->mirror = NULL;
    repository->has_answered = false;
    buffer_wipe(&repository->authorization);
    return true;
}

void repository_add_url(const struct repository *repository, const char *path, struct buffer *out)
{
    char host[AUTHORITY_SIZE];

    if (repository->mirror)
        buffer_add_text(out, repository->mirror);
    else
        buffer_printf(out, "%s://%s", repository->address.tls ? "https" : "http",
                      address_format(&repository->address, host));
    if (buffer_text(out)[out->size - 1] == '/')
        buffer_truncate(out, out->size - 1);
    buffer_printf(out, "/v2/%s/%s", repository->image.repository, path);
}

static int send_to(struct repository *repository, const char *path, struct web_request request,
                   struct web_reply *reply, struct error *err)
{
    _auto_buffer_ struct buffer url = {0};

    repository_add_url(repository, path, &url);
    request.url = request.url ?: buffer_text(&url);
    request.authorization =
        repository->authorization.size > 0 ? buffer_text(&repository->authorization) : NULL;
    request.pass = &repository->pass;
    return web_send(&repository->web, &request, reply, err);
}

/* Without a port in its name, plain HTTP is on another one, which may be open where 443 is not. */
static bool may_speak_plain_http(const struct repository *repository, const struct web_reply *reply,
                                 int failure)
{
    struct address plain = repository->address;

    plain.tls = false;
    if (repository->mirror || repository->has_answered || !repository->address.tls ||
        !text_equal(reply->origin.host, plain.host) || reply->origin.port != plain.port ||
        !web_is_insecure(&repository->web, &plain))
        return false;
    return failure == -EPROTO || (plain.port == 0 && (failure == -ECONNREFUSED || failure == -EPERM));
}

static int ask_for_login(const struct repository *repository, struct error *err)
{
    if (repository->mirror)
        error_prepend(err, "the mirror wants a login");
    else if (!text_equal(repository->actions, "pull"))
        error_prepend(err,
                      repository->login ? "the login was refused, or may not do this" : "it needs a login");
    else if (repository->login)
        error_prepend(err, "the login was refused, or the image does not exist");
    else
        error_prepend(err, "it does not exist, or needs a login");
    return err->code;
}

static int answer_challenge(struct repository *repository, const struct web_reply *refusal, struct error *err)
{
    _auto_json_ json_t *bearer = challenge_find(buffer_cursor(&refusal->challenges), "Bearer");
    _auto_free_ char *subject = xasprintf("repository:%s:", repository->image.repository);
    _auto_free_ char *own = xasprintf("%s%s", subject, repository->actions);
    const char *named = order_text(bearer, "scope"), *named_actions = text_after(named, subject);

    /* The login is not for that host, where the repository may have another name. */
    if (refusal->is_from_elsewhere) {
        buffer_wipe(&repository->pass.authorization);
        repository->pass.origin = refusal->origin;
        return login_answer(&repository->web, NULL, *named ? named : own, refusal,
                            &repository->pass.authorization, err);
    }

    const json_t *login = repository->mirror ? NULL : repository->login;
    int r = login_answer(&repository->web, login, own, refusal, &repository->authorization, err);

    /* A registry that named another repository could have the login yield a token for that. */
    if (r == -EACCES && repository->takes_named_actions && named_actions &&
        !named_actions[strspn(named_actions, "abcdefghijklmnopqrstuvwxyz,*")])
        r = login_answer(&repository->web, login, named, refusal, &repository->authorization, err);
    return r;
}

int repository_ask(struct repository *repository, const char *path, const struct web_request *request,
                   struct web_reply *reply, struct error *err)
{
    int r = send_to(repository, path, *request, reply, err);

    if (r < 0 && may_speak_plain_http(repository, reply, r)) {
        repository->address.tls = false;
        r = send_to(repository, path, *request, reply, err);
    }
    if (r < 0)
        return r;
    repository->has_answered = true;

    /* A token may expire in a long download, and be missed when that is resumed. */
    uint64_t asked_here_at = UINT64_MAX, asked_elsewhere_at = UINT64_MAX;
    while (reply->status == 401 && reply->challenges.size > 0) {
        uint64_t *asked_at = reply->is_from_elsewhere ? &asked_elsewhere_at : &asked_here_at;
        uint64_t received = request->sink ? request->sink->received : 0;

        if (received == *asked_at)
            break;
        *asked_at = received;
        r = answer_challenge(repository, reply, err);
        if (r < 0)
            return r == -EACCES ? ask_for_login(repository, err) : r;
        if (send_to(repository, path, *request, reply, err) < 0)
            return err->code;
    }
    if (request->method ? reply->status / 100 == 2
                        : reply->status == 200 || (reply->status == 206 && request->sink))
        return 0;
    r = web_explain(&repository->web, reply, err);
    if (reply->status == 404)
        error_prepend(err, "not found");
    return reply->status == 401 || reply->status == 403 ? ask_for_login(repository, err) : r;
}

int repository_get_manifest(struct repository *repository, const char *reference, struct web_reply *reply,
                            struct error *err)
{
    _auto_free_ char *path = xasprintf("manifests/%s", reference);
    const struct web_request request = {
        .headers = {"Accept: " OCI_INDEX_TYPE ", " OCI_MANIFEST_TYPE ", " DOCKER_INDEX_TYPE
                    ", " DOCKER_MANIFEST_TYPE},
    };

    return repository_ask(repository, path, &request, reply, err);
}

int repository_get_blob(struct repository *repository, const char *digest, struct web_sink *sink,
                        struct web_reply *reply, struct error *err)
{
    _auto_free_ char *path = xasprintf("blobs/%s", digest);

    return repository_ask(repository, path, &(struct web_request){.sink = sink}, reply, err);
}

int repository_blame(const struct repository *repository, struct error *err)
{
    _auto_free_ char *name = image_name_format(&repository->image);

    error_prepend(err, "cannot pull %s", name);
    return error_make_printable(err);
}
