#pragma once

#include "api/request.h"

int handle_health(struct request *request, struct error *err);
int handle_server(struct request *request, struct error *err);
int handle_prometheus(struct request *request, struct error *err);
int handle_openapi(struct request *request, struct error *err);
int handle_network_log(struct request *request, struct error *err);
int handle_allow(struct request *request, struct error *err);
int handle_rollback(struct request *request, struct error *err);
int handle_undo(struct request *request, struct error *err);
int handle_diff(struct request *request, struct error *err);
int handle_diff_files(struct request *request, struct error *err);

/* templates.c */
int handle_template_rows(struct request *request, struct error *err);
int handle_export_template(struct request *request, struct error *err);
int handle_set_pool(struct request *request, struct error *err);
int handle_prune(struct request *request, struct error *err);
/* An absent field leaves *ret alone. */
int read_pool_size(const struct request *request, const char *field, int64_t *ret, struct error *err);

/* builds.c */
int handle_find_upload(struct request *request, struct error *err);
int handle_put_upload(struct request *request, struct error *err);
int handle_build(struct request *request, struct error *err);
int handle_cancel_build(struct request *request, struct error *err);

/* keys.c */
int handle_create_key(struct request *request, struct error *err);
int handle_list_keys(struct request *request, struct error *err);
int handle_revoke_key(struct request *request, struct error *err);

/* teams.c */
int handle_usage(struct request *request, struct error *err);
int handle_set_quota(struct request *request, struct error *err);

/* audit.c */
int handle_audit_events(struct request *request, struct error *err);
int handle_audit_head(struct request *request, struct error *err);
int handle_audit_output(struct request *request, struct error *err);

/* rules.c */
int handle_get_rules(struct request *request, struct error *err);
int handle_set_rules(struct request *request, struct error *err);

/* approvals.c */
int handle_list_approvals(struct request *request, struct error *err);
int handle_get_approval(struct request *request, struct error *err);
int handle_approve(struct request *request, struct error *err);
int handle_deny(struct request *request, struct error *err);
int handle_release(struct request *request, struct error *err);
