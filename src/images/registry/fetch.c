/* Downloads the layers that the store lacks, a few at a time. */
#include "base/clock.h"
#include "base/text.h"
#include "images/registry/commands.h"
#include "images/registry/manifest.h"
#include "images/registry/repository.h"
#include "images/registry/store.h"

#include <pthread.h>

#define DOWNLOADS_AT_ONCE 3
#define PROGRESS_EVERY_MS 250

struct fetch {
    int store_fd;
    struct blob layers[IMAGE_LAYERS_MAX];
    size_t count;
    atomic_size_t next;
    _Atomic uint64_t downloaded;
    atomic_bool failed;
    struct error failure; /* the first */
};

struct downloader {
    struct fetch *fetch;
    struct repository repository;
    pthread_t thread;
};

struct download {
    struct web_sink sink; /* first, so that it leads back here */
    struct store_draft draft;
    struct blob_hash hash;
    char item[SHORT_DIGEST_SIZE];
    int64_t told_ms;
};

static void download_free(struct download *download)
{
    store_draft_drop(&download->draft);
    blob_hash_free(&download->hash);
}

static int write_bytes(struct web_sink *sink, struct cursor bytes, struct error *err)
{
    struct download *download = (struct download *)sink;
    int64_t now_ms = clock_monotonic_ms();

    if (now_ms - download->told_ms >= PROGRESS_EVERY_MS || sink->received == sink->size) {
        tell_progress(download->item, sink->received, sink->size);
        download->told_ms = now_ms;
    }
    blob_hash_add(&download->hash, bytes);
    return store_draft_write(&download->draft, bytes, err);
}

static int download_layer(struct downloader *downloader, const struct blob *layer, struct error *err)
{
    _auto_(download_free) struct download download = {
        .sink = {.write = write_bytes, .size = layer->size},
        .told_ms = clock_monotonic_ms(),
    };
    _auto_(web_reply_free) struct web_reply reply = {0};

    tell_progress(blob_short_digest(layer, download.item), 0, layer->size);
    if (store_draft_begin(downloader->fetch->store_fd, layer->size, &download.draft, err) < 0 ||
        repository_get_blob(&downloader->repository, layer->digest, &download.sink, &reply, err) < 0)
        return err->code;

    struct blob found = blob_hash_finish(&download.hash);
    if (blob_verify(&found, layer, err) < 0)
        return err->code;
    downloader->fetch->downloaded += layer->size;
    return store_draft_keep_blob(&download.draft, layer, err);
}

static void *download_layers(void *argument)
{
    struct downloader *downloader = argument;
    struct fetch *fetch = downloader->fetch;

    for (size_t i; !fetch->failed && (i = fetch->next++) < fetch->count;) {
        const struct blob *layer = &fetch->layers[i];
        char item[SHORT_DIGEST_SIZE];
        struct error err;
        int r;

        if (store_holds_blob(fetch->store_fd, layer))
            continue;
        do
            r = download_layer(downloader, layer, &err);
        while (r < 0 && repository_fall_back(&downloader->repository, &err));
        if (r < 0 && !atomic_exchange(&fetch->failed, true)) {
            error_prepend(&err, "layer %s", blob_short_digest(layer, item));
            fetch->failure = err;
        }
    }
    return NULL;
}

/* An image may hold the same layer more than once. */
static void add_layer(struct fetch *fetch, const struct blob *layer)
{
    for (size_t i = 0; i < fetch->count; i++)
        if (text_equal(fetch->layers[i].digest, layer->digest) && fetch->layers[i].size == layer->size)
            return;
    fetch->layers[fetch->count++] = *layer;
}

static int read_layers(const json_t *order, struct fetch *fetch, struct error *err)
{
    const json_t *layers = json_object_get(order, "layers");

    if (manifest_check_layers(layers, order_number(order, "max_size"), err) < 0)
        return err->code;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        struct blob layer;

        if (blob_read_descriptor(json_array_get(layers, i), &layer, err) < 0)
            return err->code;
        add_layer(fetch, &layer);
    }
    return 0;
}

/* This thread is the first of them, so it does no harm if no other can be started. */
static void run_downloaders(struct downloader *downloaders, size_t count)
{
    size_t started = 1;

    while (started < count &&
           pthread_create(&downloaders[started].thread, NULL, download_layers, &downloaders[started]) == 0)
        started++;
    download_layers(&downloaders[0]);
    while (--started > 0)
        pthread_join(downloaders[started].thread, NULL);
}

int run_fetch(const json_t *order, json_t *result, struct error *err)
{
    _auto_close_ int store_fd = store_open_folder(order, err);
    struct fetch fetch = {.store_fd = store_fd};
    struct downloader downloaders[DOWNLOADS_AT_ONCE] = {0};
    int r = store_fd < 0 ? store_fd : read_layers(order, &fetch, err);

    for (size_t i = 0; r == 0 && i < DOWNLOADS_AT_ONCE; i++) {
        downloaders[i].fetch = &fetch;
        r = repository_open(order, &downloaders[i].repository, err);
        downloaders[i].repository.web.cancelled = &fetch.failed;
    }
    if (r == 0)
        run_downloaders(downloaders, MIN_OF(fetch.count, DOWNLOADS_AT_ONCE));
    if (fetch.failed) {
        *err = fetch.failure;
        r = repository_blame(&downloaders[0].repository, err);
    }
    for (size_t i = 0; i < DOWNLOADS_AT_ONCE; i++)
        repository_close(&downloaders[i].repository);
    json_object_set_new(result, "downloaded", json_integer((json_int_t)fetch.downloaded));
    return r;
}
