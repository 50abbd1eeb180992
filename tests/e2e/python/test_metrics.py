"""The metrics, as Prometheus reads them."""

import json
import os
import subprocess
from pathlib import Path

import httpx
import pytest
from e2b import Sandbox
from harness import MIB, TIER_IN_FORCE, next_port, wait_for
from receivers import scrape
from teams import SMALL, Team
from travel import accepted

from wire import Envd, shell

PROGRAMS = Path(os.environ.get("HUTCH_PROMETHEUS", "HUTCH_PROMETHEUS is not set"))
MANUAL = Path(__file__).parents[3] / "docs/monitoring.md"


@pytest.fixture
def team(server):
    made = Team(server)
    yield made
    made.clear()


def promtool(*arguments, **options):
    done = subprocess.run([PROGRAMS / "promtool", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.one_host("a fleet labels each series with its node")
def test_a_team_sees_what_it_has_done_and_nothing_else(server, team):
    team.limit("--sandboxes", "2", "--cpus", "2.5")
    accepted(team.call("POST", f"/sandboxes/{team.create()}/pause"))
    sandbox = Sandbox.create(metadata=SMALL, **server.options | {"api_key": team.key})
    assert team.try_create().status_code == 429
    assert team.try_create(templateID="none").status_code == 404
    for command in ("true", "true", "getent hosts closed.example.test; false"):
        Envd(server, sandbox).run(shell(command))
    key, own = team.new_key("--scope", "audit"), f'team="{team.name}"'
    tier = f'{own},tier="{TIER_IN_FORCE}"'
    wait_for(
        lambda: scrape(server, key)[f'hutch_network_decisions_total{{{own},decision="denied"}}'], "a denial"
    )

    series = scrape(server, key)
    expected = {
        f'hutch_sandboxes{{{tier},state="running"}}': 1,
        f'hutch_sandboxes{{{tier},state="paused"}}': 1,
        f'hutch_sandboxes{{{tier},state="on_disk"}}': 0,
        f"hutch_create_duration_seconds_count{{{tier}}}": 2,
        f'hutch_create_duration_seconds_bucket{{{tier},le="30"}}': 2,
        f"hutch_create_failures_total{{{own}}}": 1,
        f'hutch_runs_started_total{{{own},kind="command"}}': 3,
        f'hutch_runs_ended_total{{{own},kind="command",outcome="ok"}}': 2,
        f'hutch_runs_ended_total{{{own},kind="command",outcome="failed"}}': 1,
        f'hutch_network_decisions_total{{{own},decision="allowed"}}': 0,
        f'hutch_audit_events_total{{{own},type="limit.request"}}': 1,
        f'hutch_audit_events_total{{{own},type="tripwire.kill"}}': 0,
        f'hutch_audit_events_total{{{own},type="exec.gap"}}': 0,
        f'hutch_quota_used{{{own},resource="cpus"}}': 1,
        f'hutch_quota_used{{{own},resource="memory_bytes"}}': 128 * MIB,
        f'hutch_quota_used{{{own},resource="storage_bytes"}}': team.usage()["used"]["storageMB"] * MIB,
        f'hutch_quota_limit{{{own},resource="cpus"}}': 2.5,
        f'hutch_quota_limit{{{own},resource="disk_bytes"}}': None,
    }
    assert {name: series.get(name) for name in expected} == expected
    assert series[f"hutch_create_duration_seconds_sum{{{tier}}}"] > 0
    assert all(own in name for name in series)

    everything = scrape(server)
    assert {name: everything.get(name) for name in expected} == expected
    assert everything["hutch_host_memory_bytes"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert everything["hutch_host_memory_committed_bytes"] >= 128 * MIB


def test_a_bearer_token_needs_the_scope_and_opens_no_other_kind_of_route(server, team):
    def status(path, key):
        return server.http.get(path, headers={"Authorization": f"Bearer {key}"}).status_code

    assert status("/hutch/v1/metrics", team.key) == 403
    assert status("/hutch/v1/metrics", "wrong") == 401
    assert status("/sandboxes", team.key) == 401


def test_prometheus_scrapes_them_with_the_manuals_settings(server, team, tmp_path):
    scrape_config, rules = (block.split("```")[0] for block in MANUAL.read_text().split("```yaml\n")[1:])
    (tmp_path / "key").write_text(server.env["E2B_API_KEY"])
    (tmp_path / "rules.yml").write_text(rules)
    (tmp_path / "prometheus.yml").write_text(
        "global: {scrape_interval: 200ms}\nrule_files: [rules.yml]\n"
        + scrape_config.replace("/etc/prometheus/hutch-key", "key").replace(":3000", f":{server.port}")
    )
    address = f"127.0.0.1:{next_port()}"
    command = [PROGRAMS / "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def query(text):
        assert prometheus.poll() is None, (tmp_path / "log").read_text()
        try:
            return httpx.get(f"http://{address}/api/v1/query", params={"query": text}).json()["data"][
                "result"
            ]
        except (httpx.TransportError, json.JSONDecodeError):
            return []

    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(
            [*command, f"--web.listen-address={address}"], cwd=tmp_path, stderr=log
        ) as prometheus,
    ):
        try:
            team.create()
            text = server.api.get("/hutch/v1/metrics").text
            promtool("check", "metrics", input=text)
            families = {line.split()[2] for line in text.splitlines() if line.startswith("# TYPE")}
            assert not [name for name in families if f"`{name}`" not in MANUAL.read_text()]

            (found,) = wait_for(lambda: query(f'sum(hutch_sandboxes{{team="{team.name}"}}) > 0'), "a scrape")
            assert found["value"][1] == "1"
            buckets = f'hutch_create_duration_seconds_bucket{{team="{team.name}",tier="{TIER_IN_FORCE}"}}'
            # A scrape that outlasts its interval fails, and hides every series until the next.
            (found,) = wait_for(lambda: query(f"histogram_quantile(0.5, sum by (le) ({buckets}))"), "buckets")
            assert 0 < float(found["value"][1]) < 30
        finally:
            prometheus.kill()
