/* Events as the bodies of OTLP requests. No I/O happens here, and any thread may call it. */
#pragma once

#include "audit/export/page.h"

#define OTLP_MEDIA_TYPE "application/x-protobuf"

struct batch {
    const struct page *page;
    size_t first, count;
    const char *server; /* its public URL */
    struct buffer body; /* stays empty if there is nothing to send */
};

void otlp_write_logs(struct batch *batch);
void otlp_write_traces(struct batch *batch);
/* Of a reply that tells of a partial success. */
uint64_t otlp_count_rejected(struct cursor reply);
