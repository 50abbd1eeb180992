/* Keeps egress told of each sandbox that has processes: its policy, its secrets and its traffic. */
#pragma once

#include "egress/policy.h"
#include "sandbox/sandbox.h"
#include "wire/capture.h"

/* At the start, before any sandbox is taken over. */
int network_open(const struct api_handover *server, struct error *err);
const struct bounds *network_bounds(void);

/* Whether a sandbox of that team could have these options. What it names must exist and be within its reach.
 */
int network_check(const char *team, const struct sandbox_options *options, struct error *err);
/* Whether it has the server's `public`, which a name in allowOut would take away. */
bool network_is_public_by_default(const struct sandbox_options *options);
/* Adds NAME=placeholder and a NUL for each of its hutch.secrets. */
void network_add_placeholders(const struct sandbox_options *options, struct buffer *out);

/* These three are for whoever holds the sandbox's turn. The first takes what its start has captured, if
 * anything. */
int network_attach(struct sandbox *sandbox, struct capture made, struct error *err);
void network_detach(struct sandbox *sandbox);
/* Returns once the sandbox's options are in force. */
int network_apply(struct sandbox *sandbox, struct error *err);

/* Returns once every sandbox of the team has its secrets as they are now. */
int network_refresh_secrets(const char *team, struct error *err);

/* The same for the operator's rules, and every sandbox. */
int network_refresh_rules(struct error *err);

/* For a workshop. It loses its network if egress is replaced. */
int network_attach_puller(const char *body, const char *team, struct error *err);
void network_detach_puller(const char *body);
