"""Which of the container tier's tests the other tiers run too.

They are far slower, the microVM being emulated, so they leave out what is decided outside a sandbox.
HUTCH_EVERY_TEST=1 runs any test that is asked for.
"""

import os

EVERY_TEST = bool(os.environ.get("HUTCH_EVERY_TEST"))

# For each file, the starts of the names after "test_". A parameter may follow.
BOTH = {
    "audit_execs": ["every_tier"],
    "story": ["a_c_project"],
    "commands": [
        "output_is_exact",
        "the_sandbox_knows_itself",
        "the_sandboxs_own_names_resolve",
        "list_shows",
        "a_command_with_no_listener",
        "a_start_repeated_with_its_key",
    ],
    "files": ["an_entry", "a_link_reports", "a_range[10"],
    "terminals": ["resizing", "sudo_works"],
    "ports": ["large_bodies", "websocket_messages_go_both_ways", "a_closed_port"],
    "limits": ["a_memory_hog_dies_alone_with_the_reason[field", "a_process_hog", "an_upload_beyond_the_disk"],
    "pause": ["a_pause_keeps", "nothing_runs_while_paused", "a_pause_without_memory", "connect_can_reboot"],
    "hibernation": ["a_pause_freezes_first", "rounds_of_hibernation", "all_that_is_on_disk"],
    "copies": [
        "processes_carry_on_with_all_that_they_hold[all",
        "outbound_connections_are_reset_and_new_ones_work[fork",
    ],
    "forks": ["copies_start_alike", "the_sources_streams", "a_paused_source"],
    "snapshots": ["a_snapshot_can_be_deleted_while"],
    "rollback": ["a_rollback_can_go_forward", "undo_steps_back"],
    "diff": ["a_fresh_sandbox", "each_kind_of_change", "changes_since_a_snapshot[False"],
    "egress_traffic": [
        "tls_is_opened_only",
        "bodies_are_unchanged[plain",
        "a_server_may_speak_first",
        "a_half_close",
        "a_close_inside",
    ],
    "secrets": ["a_placeholder_is_swapped_in_headers"],
    "dockerfiles": ["a_template_is_built_and_run_in_any_tier"],
}
GVISOR = {
    "interpreter": ["variables_survive", "sandboxes_share_no_random"],
    "egress_packages": ["apt_installs"],
    "volumes": ["sandboxes_share_a_volume", "a_volume_is_outside"],
    "copies": ["secrets_follow"],
    "shares": ["nothing_done_inside", "a_read_only_folder", "memory_and_changes"],
    "workspace": ["the_folder_is_untouched_and_the_changes_are_listed[mount"],
    "watchers": ["every_kind_of_event_comes_once_in_order"],
}


def runs_in(tier, node_id):
    path, _, name = node_id.partition("::test_")
    file = path.rpartition("test_")[2].removesuffix(".py")
    return name.startswith((*BOTH.get(file, ()), *(GVISOR.get(file, ()) if tier == "gvisor" else ())))
