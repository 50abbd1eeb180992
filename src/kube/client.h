/* Calls to the Kubernetes API, as a service account. */
#pragma once

#include "base/cluster_config.h"
#include "base/json.h"
#include "http/client.h"

#define KUBE_NAMESPACE_SIZE 64
#define HUTCH_API_VERSION "hutch.dev/v1"

struct kube {
    const struct cluster_config *config;
    char namespace[KUBE_NAMESPACE_SIZE];
    struct tls_context *tls;
    /* As kube_dial(), which a confined process must have another do for it. */
    int (*dial)(const struct cluster_config *config, struct buffer *ret_token, struct error *err);
};

/* Starts a connection, and returns its descriptor. Reads the token each time, since the kubelet renews it. */
int kube_dial(const struct cluster_config *config, struct buffer *ret_token, struct error *err);

/* Adds what kube_open() needs of the service account's files. */
int kube_read_account(const struct cluster_config *config, struct buffer *out, struct error *err);
/* Consumes that. `config` must outlive the client. */
int kube_open(const struct cluster_config *config, struct cursor *account, struct kube *ret,
              struct error *err);

/*
 * `body` and `ret` may be NULL, and the reference to `body` is taken. Fails with -ENOENT for 404, -EEXIST for
 * 409, -ESTALE for 410, -EINPROGRESS if the server is away or busy, and else -EIO.
 */
int kube_call(struct kube *kube, const char *method, const char *path, json_t *body, json_t **ret,
              struct error *err);

/* A call whose reply is read piece by piece from `http`. It starts zeroed. */
struct kube_stream {
    struct http_client http;
    struct kube *kube;
    struct socket *socket;
};

int kube_stream_open(struct kube_stream *stream, struct kube *kube, const char *method, const char *path,
                     const json_t *body, struct error *err);
void kube_stream_close(struct kube_stream *stream);
/* For an object or an event. It may change the text. */
int kube_parse(struct buffer *text, json_t **ret, struct error *err);
/* Turns a Status into an error, as above. */
int kube_failure(int status, const json_t *details, struct error *err);

/* To free(): the path of one of our resources, or with an empty name of them all. */
char *kube_own_path(const struct kube *kube, const char *resource, const char *name);
/* Makes it, or with a `version` replaces that very one. Takes `spec`. */
int kube_own_put(struct kube *kube, const char *kind, const char *resource, const char *name, int64_t version,
                 json_t *spec, json_t **ret, struct error *err);
int kube_own_delete(struct kube *kube, const char *resource, const char *name, int64_t version,
                    struct error *err);

const char *kube_name(const json_t *object);
/* Its resourceVersion, or 0. Those of one resource grow with time. */
int64_t kube_version(const json_t *object);
