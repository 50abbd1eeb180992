#include "api/console/handlers.h"

#include "api/access.h"
#include "api/console/origin.h"
#include "api/console/sessions.h"
#include "api/e2b/create_options.h"
#include "api/recorder.h"
#include "audit/trail.h"
#include "base/text.h"
#include "sandbox/teams.h"

/* NULL if a key has made the request. */
static const char *session_of(const struct request *request)
{
    const char *secret = http_header(&request->http->request, "X-API-Key") ?: "";

    return text_after(secret, SESSION_PREFIX) ? secret : NULL;
}

int handle_console_link(struct request *request, struct error *err)
{
    char token[PASS_SIZE], url[AUTHORITY_SIZE + 8];
    const char *team = request->team;

    if (request_read_json(request, err) < 0 ||
        refuse_other_fields(request->body, "", (const char *const[]){"team", NULL}, err) < 0 ||
        json_field_string(request->body, "team", &team, err) < 0 ||
        (!text_equal(team, request->team) && access_require(request, MAY_OPERATE, err) < 0))
        return err->code;
    if (!team_find(team))
        return error_set(err, -ENOENT, "team \"%.100s\" was not found: \"hutch usage\" lists them", team);
    link_make(request->key, team, session_of(request), token);
    /* In the fragment, which reaches no log and no proxy. */
    return replied(http_reply_json(
        request->http, 201,
        json_pack("{so ss so}", "url",
                  json_sprintf("%s/#link=%s", config_public_url(&request->server->config, url), token),
                  "token", token, "expiresAt", json_time(clock_unix_ms() + LINK_LIFE_MS))));
}

int handle_sign_in(struct request *request, struct error *err)
{
    char session[PASS_SIZE];
    int64_t expires_at_ms = 0;
    const char *token = "";

    if (console_check_origin(request, err) < 0 || request_read_json(request, err) < 0 ||
        json_field_string(request->body, "token", &token, err) < 0)
        return err->code;
    if (!*token)
        return error_set(err, -EINVAL, "token is missing: send that of a link");
    if (session_make(token, session, &expires_at_ms, err) < 0)
        return err->code;
    if ((request->key = session_key(session))) {
        request->team = request->key->team;
        request->actor = "console";
        recorder_event(request, "key.sign_in");
        audit_settle();
    }
    return replied(http_reply_json(
        request->http, 201, json_pack("{ss so}", "session", session, "expiresAt", json_time(expires_at_ms))));
}

int handle_sign_out(struct request *request, struct error *err)
{
    if (!session_of(request))
        return error_set(err, -EINVAL,
                         "only a session of the console can sign out: end a key with \"hutch key revoke\"");
    return session_end(session_of(request), err) ?: replied(http_reply_empty(request->http, 204));
}
