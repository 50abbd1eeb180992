/* E2B's routes, by the file that has them. */
#pragma once

#include "api/request.h"
#include "sandbox/snapshots.h"

/* create.c */
int handle_create(struct request *request, struct error *err);
int handle_create_v2(struct request *request, struct error *err);

/* list.c */
int handle_list(struct request *request, struct error *err);
int handle_list_v2(struct request *request, struct error *err);

/* lifecycle.c */
int handle_get(struct request *request, struct error *err);
int handle_kill(struct request *request, struct error *err);
int handle_connect(struct request *request, struct error *err);
int handle_resume(struct request *request, struct error *err);
int handle_pause(struct request *request, struct error *err);
int handle_timeout(struct request *request, struct error *err);
int handle_paused_retention(struct request *request, struct error *err);
int handle_refresh(struct request *request, struct error *err);

/* network_options.c */
int handle_update_network(struct request *request, struct error *err);

/* secrets.c */
int handle_create_secret(struct request *request, struct error *err);
int handle_update_secret(struct request *request, struct error *err);
int handle_get_secret(struct request *request, struct error *err);
int handle_list_secrets(struct request *request, struct error *err);
int handle_delete_secret(struct request *request, struct error *err);

/* fork.c */
int handle_fork(struct request *request, struct error *err);

/* snapshots.c */
int handle_create_snapshot(struct request *request, struct error *err);
int handle_list_snapshots(struct request *request, struct error *err);
/* Gives a reference. */
int find_snapshot(const struct request *request, const char *name, struct snapshot **ret, struct error *err);

/* templates.c */
int handle_list_templates(struct request *request, struct error *err);
int handle_list_templates_v2(struct request *request, struct error *err);
int handle_list_default_templates(struct request *request, struct error *err);
int handle_get_template(struct request *request, struct error *err);
int handle_get_template_v2(struct request *request, struct error *err);
int handle_template_alias(struct request *request, struct error *err);
int handle_update_template(struct request *request, struct error *err);
int handle_delete_template(struct request *request, struct error *err);

/* template_tags.c */
int handle_assign_tags(struct request *request, struct error *err);
int handle_remove_tags(struct request *request, struct error *err);
int handle_list_tags(struct request *request, struct error *err);

/* builds.c */
int handle_request_build(struct request *request, struct error *err);
int handle_upload_link(struct request *request, struct error *err);
int handle_start_build(struct request *request, struct error *err);

/* build_status.c */
int handle_list_builds(struct request *request, struct error *err);
int handle_build_status(struct request *request, struct error *err);
int handle_build_logs(struct request *request, struct error *err);

/* interpreter.c */
int handle_execute(struct request *request, struct error *err);
int handle_interpreter(struct request *request, struct error *err);

/* volumes.c */
int handle_create_volume(struct request *request, struct error *err);
int handle_list_volumes(struct request *request, struct error *err);
int handle_get_volume(struct request *request, struct error *err);
int handle_delete_volume(struct request *request, struct error *err);
/* Adds it in its plain form, if it lies apart from the paths of the other mounts. */
int read_mount_path(const char *given, json_t *others, struct buffer *out, struct error *err);
/* From E2B's volumeMounts, or from those of a sandbox's options, to the latter. */
int read_volume_mounts(const struct request *request, json_t *given, json_t **ret, struct error *err);

/* volume_content.c */
int handle_volume_get_file(struct request *request, struct error *err);
int handle_volume_put_file(struct request *request, struct error *err);
int handle_volume_list(struct request *request, struct error *err);
int handle_volume_make_dir(struct request *request, struct error *err);
int handle_volume_stat(struct request *request, struct error *err);
int handle_volume_patch(struct request *request, struct error *err);
int handle_volume_delete(struct request *request, struct error *err);

/* metrics.c */
int handle_metrics(struct request *request, struct error *err);
int handle_latest_metrics(struct request *request, struct error *err);
int handle_envd_metrics(struct request *request, struct error *err);

/* logs.c */
int handle_logs(struct request *request, struct error *err);
int handle_logs_v2(struct request *request, struct error *err);

/* envd.c */
int handle_envd_health(struct request *request, struct error *err);
int handle_envs(struct request *request, struct error *err);

/* process_start.c */
int handle_process_start(struct request *request, struct error *err);
int handle_process_connect(struct request *request, struct error *err);

/* process_control.c */
int handle_process_list(struct request *request, struct error *err);
int handle_send_signal(struct request *request, struct error *err);
int handle_process_update(struct request *request, struct error *err);
int handle_close_stdin(struct request *request, struct error *err);
int handle_send_input(struct request *request, struct error *err);
int handle_stream_input(struct request *request, struct error *err);

/* filesystem.c */
int handle_stat(struct request *request, struct error *err);
int handle_make_dir(struct request *request, struct error *err);
int handle_move(struct request *request, struct error *err);
int handle_list_dir(struct request *request, struct error *err);
int handle_remove(struct request *request, struct error *err);

/* watch.c */
int handle_watch_dir(struct request *request, struct error *err);
int handle_create_watcher(struct request *request, struct error *err);
int handle_watcher_events(struct request *request, struct error *err);
int handle_remove_watcher(struct request *request, struct error *err);

/* download.c, upload.c, port.c */
int handle_download(struct request *request, struct error *err);
int handle_upload(struct request *request, struct error *err);
int handle_port(struct request *request, struct error *err);
