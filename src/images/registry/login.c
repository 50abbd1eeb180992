#include "images/registry/login.h"

#include "base/base64.h"
#include "base/memory.h"
#include "base/text.h"
#include "images/images.h"
#include "images/registry/challenge.h"

#include <ctype.h>

static int ask_for_json(struct web *web, const struct web_request *request, json_t **ret, struct error *err)
{
    _auto_(web_reply_free) struct web_reply reply = {0};

    if (web_send(web, request, &reply, err) < 0)
        return err->code;
    if (reply.status != 200) {
        web_explain(web, &reply, err);
        if (reply.status == 400 || reply.status == 401 || reply.status == 403)
            err->code = -EACCES;
        return err->code;
    }
    /* The parser's message would quote it. */
    if (json_parse(buffer_cursor(&reply.body), ret, err) < 0)
        return error_set(err, -EBADMSG, "the reply that should hold a token is not JSON");
    return 0;
}

static int set_authorization(struct web *web, const char *scheme, const char *token, struct buffer *out,
                             struct error *err)
{
    const char *end = token;

    while (isgraph((uint8_t)*end))
        end++;
    if (end == token || *end)
        return error_set(err, -EBADMSG, "the reply that should hold a token has none that can be used");
    web_add_secret(web, token);
    buffer_truncate(out, 0);
    buffer_printf(out, "%s %s", scheme, token);
    return 0;
}

/* ECR trades AWS keys for a user name and a password, which it gives as basic authentication has them. */
static int ask_ecr(struct web *web, const json_t *login, struct buffer *out, struct error *err)
{
    const char *region = order_text(login, "awsRegion");

    if (!*region || region[strspn(region, "abcdefghijklmnopqrstuvwxyz0123456789-")])
        return error_set(err, -EINVAL,
                         "the login's awsRegion must be the name of a region, such as us-east-1");

    _auto_free_ char *url =
        xasprintf("https://api.ecr.%s.amazonaws.com%s/", region, text_after(region, "cn-") ? ".cn" : "");
    _auto_free_ char *scope = xasprintf("aws:amz:%s:ecr", region);
    _auto_json_ json_t *reply = NULL;
    const struct web_request request = {
        .url = url,
        .headers = {"Content-Type: application/x-amz-json-1.1",
                    "X-Amz-Target: AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken"},
        .post = "{}",
        .aws = {scope, order_text(login, "awsAccessKeyId"), order_text(login, "awsSecretAccessKey")},
    };

    web_add_secret(web, request.aws.key);
    if (ask_for_json(web, &request, &reply, err) < 0)
        return err->code;

    const json_t *grant = json_array_get(json_object_get(reply, "authorizationData"), 0);
    return set_authorization(web, "Basic", order_text(grant, "authorizationToken"), out, err);
}

/* Leaves `out` empty if the login has no password. */
static int make_basic(struct web *web, const json_t *login, struct buffer *out, struct error *err)
{
    const char *type = order_text(login, "type");
    bool is_gcp = text_equal(type, "gcp");
    const char *username = is_gcp ? "_json_key" : order_text(login, "username");
    const char *password = order_text(login, is_gcp ? "serviceAccountJson" : "password");
    _auto_buffer_ struct buffer pair = {0}, encoded = {0};

    if (text_equal(type, "aws"))
        return ask_ecr(web, login, out, err);
    if (*type && !is_gcp && !text_equal(type, "registry"))
        return error_set(err, -EINVAL, "the login's type must be registry, aws or gcp");
    if (!*username && !*password)
        return 0;
    web_add_secret(web, password);
    buffer_printf(&pair, "%s:%s", username, password);
    base64_encode(&encoded, buffer_cursor(&pair));
    return set_authorization(web, "Basic", buffer_text(&encoded), out, err);
}

static void add_field(struct buffer *form, const char *name, const char *value)
{
    if (!*value)
        return;
    buffer_printf(form, "%s%s=", form->size > 0 ? "&" : "", name);
    for (const uint8_t *c = (const uint8_t *)value; *c; c++)
        buffer_printf(form, isalnum(*c) || strchr("-._~", *c) ? "%c" : "%%%02X", *c);
}

static int ask_for_token(struct web *web, const json_t *challenge, const char *scope, const char *basic,
                         const char *identity_token, struct buffer *out, struct error *err)
{
    const char *realm = order_text(challenge, "realm");
    _auto_free_ char *url = NULL;
    _auto_buffer_ struct buffer form = {0};
    _auto_json_ json_t *reply = NULL;
    struct web_request request = {.url = realm};

    add_field(&form, "service", order_text(challenge, "service"));
    add_field(&form, "scope", scope);
    if (*identity_token) {
        web_add_secret(web, identity_token);
        add_field(&form, "grant_type", "refresh_token");
        add_field(&form, "client_id", "hutch");
        add_field(&form, "refresh_token", identity_token);
        request.post = buffer_text(&form);
    } else {
        url = xasprintf("%s%c%s", realm, strchr(realm, '?') ? '&' : '?', buffer_text(&form));
        request.url = url;
        request.authorization = *basic ? basic : NULL;
    }
    if (ask_for_json(web, &request, &reply, err) < 0)
        return err->code;

    const char *token = order_text(reply, "token");
    return set_authorization(web, "Bearer", *token ? token : order_text(reply, "access_token"), out, err);
}

int login_answer(struct web *web, const json_t *login, const char *scope, const struct web_reply *refusal,
                 struct buffer *out, struct error *err)
{
    _auto_json_ json_t *bearer = challenge_find(buffer_cursor(&refusal->challenges), "Bearer");
    _auto_json_ json_t *plain = challenge_find(buffer_cursor(&refusal->challenges), "Basic");
    _auto_buffer_ struct buffer basic = {0};
    struct address realm;

    if (make_basic(web, login, &basic, err) < 0)
        return err->code;
    if (bearer) {
        if (web_check_next(web, &refusal->origin, order_text(bearer, "realm"), &realm, err) < 0)
            return err->code;
        return ask_for_token(web, bearer, scope, buffer_text(&basic), order_text(login, "identitytoken"), out,
                             err);
    }
    if (!plain || basic.size == 0) {
        web_explain(web, refusal, err);
        return err->code = -EACCES;
    }
    buffer_truncate(out, 0);
    buffer_add_cursor(out, buffer_cursor(&basic));
    return 0;
}
