from pathlib import Path

import pytest

from loadtest import throwaway
from swarm.runtime.inbox import Inbox
from tests.support.fleet import GRAPHS, Fleet
from tests.support.waiting import until

DURABLE = GRAPHS.with_name("durable.json")
EXAMPLES = Path(__file__).parents[2] / "examples" / "langgraph.json"


class Office(Fleet):
    """A fleet with a ledger, and someone at the inbox."""

    def __enter__(self):
        super().__enter__()
        self.desk = Inbox(self.db, self.runs.user)
        self.call(self.db.execute("CREATE TABLE ledger (entry TEXT)"))
        self.call(self.db.execute("CREATE TABLE account AS SELECT 0::int8 AS total"))
        (self.folder / "witness").touch()
        return self

    def worker(self, config=DURABLE, **env):
        return super().worker(config, **env)

    def rows(self, sql, params=None):
        return self.call(self.db.fetch(sql, params))

    def play(self, first, second=(), graph="script", **options):
        return self.start(graph, {"first": first, "second": list(second)}, **options)

    def log(self, run_id):
        run, result = self.finish(run_id)
        assert run.status == "success", (run.status, run.error)
        return result.values["log"]

    def asked(self, run_id):
        """What the run has in the inbox, once it has come to rest."""
        assert self.finish(run_id)[0].needs_a_person
        return [item for item in self.call(self.desk.inbox()) if item.run_id == run_id]

    def reaches(self, run_id, status):
        return until(lambda: (run := self.run(run_id)).status == status and run)

    def count(self, event):
        return len(self.witnessed(event))

    def clear(self):
        (self.folder / "witness").write_text("")
        for marker in [*self.folder.glob("seen-*"), *self.folder.glob("gate-*")]:
            marker.unlink()


@pytest.fixture
def office(url, tmp_path):
    with Office(url, tmp_path) as office:
        yield office


@pytest.fixture(scope="package")
def _staffed(server_url, tmp_path_factory):
    with throwaway.database(server_url) as url, Office(url, tmp_path_factory.mktemp("staffed")) as office:
        office.worker()
        office.worker()
        yield office


@pytest.fixture
def staffed(_staffed):
    """Two workers that tests share, since none of these tests harms them."""
    _staffed.clear()
    return _staffed
