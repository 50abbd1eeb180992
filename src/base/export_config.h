/* The [otlp] and [webhook.NAME] settings: those to whom audit events are sent. */
#pragma once

#include "base/address.h"
#include "base/error.h"

#define WEBHOOKS_MAX 8
#define SIGNING_KEYS_MAX 2

/* Their places in the table. */
enum {
    RECEIVER_TRACES,
    RECEIVER_LOGS,
    RECEIVER_FIRST_WEBHOOK,
    RECEIVERS_MAX = RECEIVER_FIRST_WEBHOOK + WEBHOOKS_MAX
};

struct signing_key {
    uint8_t bytes[64];
    size_t size; /* 0: there is none */
};

struct receiver {
    char name[48];          /* "otlp.logs" or "webhook.NAME". Empty until it has a setting */
    struct address address; /* no host: it is off */
    bool has_own_url;       /* which otlp.url does not replace */
    uint64_t timeout_ms;
    char types[1024], teams[1024]; /* with commas between them. Empty: all */

    /* Only egress is given these. Many services put a token in the path. */
    struct {
        char path[1024];
        char headers[4 * KIB]; /* in the form of http_head.fields */
        size_t headers_size;
        struct signing_key keys[SIGNING_KEYS_MAX];
    } secret;
};

struct export_config {
    struct receiver receivers[RECEIVERS_MAX];
};

/* Whether the setting is one of these, or a slip for one. */
bool export_config_has(const char *name);
/* No message repeats a value that may be secret. */
int export_config_set(struct export_config *config, const char *name, const char *value, struct error *err);
int export_config_check(const struct export_config *config, struct error *err);
void export_config_forget_secrets(struct export_config *config);

/* Fails for a word of the list that no event's type can match. */
int event_types_check(const char *list, struct error *err);
