/* Prometheus's text format, version 0.0.4. */
#pragma once

#include "base/buffer.h"

#define EXPOSITION_MEDIA_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct exposition {
    struct buffer text;
    const char *family;
};

void exposition_free(struct exposition *out);
/* All of its samples must follow before the next begins. */
void exposition_begin(struct exposition *out, const char *family, const char *type, const char *help);
/* `labels` has names and values in turn, and a NULL. */
void exposition_add(struct exposition *out, const char *suffix, const char *const *labels, double value);

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NO_LABELS ((const char *const[]){NULL})
