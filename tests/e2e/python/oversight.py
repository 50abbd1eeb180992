"""Setting rules, and answering what they hold up."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_for
from travel import accepted

APPROVALS = "/hutch/v1/approvals"


class Overseer:
    def __init__(self, server, pool):
        self.server, self.pool = server, pool

    def rule(self, *lines):
        accepted(self.server.api.put("/hutch/v1/rules", json={"text": "\n".join(lines)}))

    def waiting(self):
        return accepted(self.server.api.get(APPROVALS))

    def hold(self, action, *arguments, **options):
        """Starts the action, and gives its future and the approval that it waits for."""
        known = {row["id"] for row in self.waiting()}
        future = self.pool.submit(action, *arguments, **options)

        def new_ones():
            assert not future.done(), f"it did not wait: {future.result()}"
            return [row for row in self.waiting() if row["id"] not in known]

        (row,) = wait_for(new_ones, "an approval to wait")
        return future, accepted(self.server.api.get(f"{APPROVALS}/{row['id']}"))

    def decide(self, approval, decision, **body):
        return accepted(self.server.api.post(f"{APPROVALS}/{approval['id']}/{decision}", json=body))


@pytest.fixture
def overseer(server, start_other):
    with ThreadPoolExecutor(40) as pool:
        made = Overseer(server, pool)
        yield made
        made.rule()
        for row in made.waiting():
            server.api.post(f"{APPROVALS}/{row['id']}/deny")
