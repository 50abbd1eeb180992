/* Each replies and returns 0, or leaves its error to the gateway. */
#pragma once

#include "cluster/call.h"

int route_to_sandbox(struct call *call, struct error *err);
/* For when that node does not have it. It looks through all nodes. */
bool sandbox_may_be_elsewhere(const char *id, const struct node *tried);
int route_signed_url(struct call *call, struct error *err);
int route_by_mark(struct call *call, struct error *err);
int route_mcp(struct call *call, struct error *err);
int route_sign_in(struct call *call, struct error *err);

int route_snapshot_create(struct call *call, struct error *err);
int route_template_delete(struct call *call, struct error *err);
int route_volume_create(struct call *call, struct error *err);
int route_to_volume(struct call *call, struct error *err);
int route_with_snapshot(struct call *call, struct error *err);
/* Whether the caller has a template of that name. */
bool is_in_catalog(const struct call *call, const char *name);
int may_be_on_node(const char *what, const char *name, const struct node *silent, struct error *err);

int route_build_order(struct call *call, struct error *err);
int route_to_build(struct call *call, struct error *err);

int place_create(struct call *call, struct error *err);

int merge_sandboxes(struct call *call, struct error *err);
int merge_all_sandboxes(struct call *call, struct error *err);
int merge_snapshots(struct call *call, struct error *err);

int merge_approvals(struct call *call, struct error *err);
int merge_volumes(struct call *call, struct error *err);
int merge_latest_metrics(struct call *call, struct error *err);
int merge_usage(struct call *call, struct error *err);
int merge_server(struct call *call, struct error *err);
int merge_prune(struct call *call, struct error *err);
int merge_prometheus(struct call *call, struct error *err);

int merge_audit(struct call *call, struct error *err);
int route_audit_head(struct call *call, struct error *err);
int route_audit_output(struct call *call, struct error *err);

int answer_health(struct call *call, struct error *err);
int answer_gateway_health(struct call *call, struct error *err);
int answer_nodes(struct call *call, struct error *err);
