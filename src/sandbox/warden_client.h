/* api's requests to the warden. They cannot be cancelled: what root has begun is seen through. */
#pragma once

#include "base/fiber.h"
#include "base/json.h"
#include "wire/warden.h"

struct warden_call {
    struct list link;
    struct warden_reply reply;
    int fds[WARDEN_REPLY_FDS]; /* the caller's to take or close */
    bool answered;
    struct waiters waiters;
};

#define WARDEN_CALL_NONE                                                                                     \
    {                                                                                                        \
        .fds = WARDEN_NO_FDS                                                                                 \
    }

void warden_connect(const int lane_fds[WARDEN_LANE_COUNT]);

/* Other work can be done between the two. Every send must be followed by a wait. */
void warden_send(struct warden_call *call, struct warden_request request);
void warden_send_with_fd(struct warden_call *call, struct warden_request request, int fd);
int warden_wait(struct warden_call *call, struct error *err);
bool warden_answers_within(struct warden_call *call, int64_t duration_ms);
/* Whether that many descriptors came with the reply. */
int warden_check_fds(const struct warden_call *call, size_t count, struct error *err);
void warden_call_close(struct warden_call *call);

struct warden_request warden_request_for(enum warden_operation operation, const char *sandbox_id);
/* For operations whose answer is only success or failure. */
int warden_ask(enum warden_operation operation, const char *sandbox_id, struct error *err);
/* Adds the ids as the keys of an object. */
int warden_list(enum warden_operation operation, json_t *set, struct error *err);
/* For one that holds its channel locked. Any thread may call it, and no answer is awaited. */
void warden_end_stuck_sandbox(const char *sandbox_id);
