"""Three PostgreSQL nodes under Patroni and etcd. A commit waits for one of the two standbys.

All that a node says to its peers and to etcd passes through proxies, so a partition needs no privileges.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import psutil

from swarm.local import postgres
from swarm.local.processes import Processes
from swarm.local.state import State

from .cluster import Cluster, fetch, wait_for
from .proxy import Proxy

REPLICATION: dict[str, Any] = {"synchronous_mode": "quorum", "synchronous_mode_strict": True}
# The shortest that Patroni allows. So a lost leader is replaced after about 20 s.
TIMING = {"ttl": 20, "loop_wait": 1, "retry_timeout": 3}

_STANDBYS = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming' AND (sync_state <> 'async' OR %s)"
_SIZES = """
SELECT sum(pg_total_relation_size(relid))::int8, (pg_current_wal_lsn() - '0/0')::int8 FROM pg_stat_user_tables
"""


def postmaster(data: Path) -> list[psutil.Process]:
    """Patroni detaches it, so it is known only by the file that it writes."""
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        process = psutil.Process(int((data / "postmaster.pid").read_text().partition("\n")[0]))
        if str(data) in process.cmdline():
            return [process]
    return []


class Patroni(Cluster):
    prefix = "node"

    def __init__(self, state: State, processes: Processes, cleanup: contextlib.ExitStack) -> None:
        super().__init__(state, processes)
        self._server = postgres.install_server()
        # With a Python of its own, because as root ours may be out of the reach of PostgreSQL's user.
        self._programs = postgres.install(
            "patroni-4", ["etcd", "python=3.14", "pip"], from_pypi=["patroni[etcd3,psycopg3]>=4.1,<5"]
        )
        self._identity = postgres.make_data_folder(state)
        self._folder = postgres.data_folder(state)

        def proxy_to(name: str) -> Proxy:
            return cleanup.enter_context(Proxy(state.port(name)))

        self._sql = {node: proxy_to(node) for node in self.nodes}
        self._api = {node: proxy_to(f"{node}-api") for node in self.nodes}
        self._etcd = {node: proxy_to("etcd") for node in self.nodes}
        hosts = ",".join(f"127.0.0.1:{port}" for port in self.ports)
        self.url = f"postgresql://postgres:{state.admin_password}@{hosts}/postgres"

    def start(self) -> None:
        if not self._processes.find("etcd"):
            self._start_etcd()
        self.restart()
        wait_for("a leader with two standbys", self._is_whole, every=0.3)
        if self.url.endswith("/postgres"):
            postgres.create_database(self.url_of(self.leader()).removesuffix("/postgres"))
            # Not for the whole server: a standby refuses SERIALIZABLE, and Patroni queries standbys.
            fetch(self.url, "ALTER DATABASE swarm SET default_transaction_isolation = 'serializable'")
            self.url = self.url.removesuffix("postgres") + "swarm"

    def restart(self) -> None:
        for node in self.nodes:
            config = self._folder / f"{node}.yml"
            config.write_text(json.dumps(self._config(node)))
            os.chown(config, self._folder.stat().st_uid, -1)
            env = {"HOME": str(self._folder), "PYTHONPATH": ""}
            self._processes.ensure(node, [self._programs / "patroni", config], env, **self._identity)

    def leader(self) -> str:
        [(port,)] = fetch(self.url, "SELECT current_setting('port')::int4")
        return self.nodes[self.ports.index(port)]

    def sizes(self) -> dict[str, float]:
        [row] = fetch(self.url, _SIZES)
        return dict(zip(["table_bytes", "wal_bytes"], row, strict=True))

    def processes_of(self, node: str) -> list[psutil.Process]:
        family = postmaster(self._folder / node)
        with contextlib.suppress(psutil.NoSuchProcess):
            family += family[0].children() if family else []
        return super().processes_of(node) + family

    @contextlib.contextmanager
    def partition(self, node: str) -> Iterator[None]:
        """Clients still reach it, so a leader goes on taking writes that it must not acknowledge."""
        its_own = [self._sql[node], self._api[node], self._etcd[node]]
        its_peers = [proxy for peer, proxy in self._sql.items() if peer != node]
        for proxy in its_own:
            proxy.stall()
        for proxy in its_peers:
            proxy.stall(naming=node.encode())
        try:
            yield
        finally:
            for proxy in its_own + its_peers:
                proxy.flow()

    def _is_whole(self) -> bool:
        return fetch(self.url, _STANDBYS, [not REPLICATION["synchronous_mode"]]) == [(2,)]

    def _start_etcd(self) -> None:
        url, peers = (f"http://127.0.0.1:{self._state.port(name)}" for name in ("etcd", "etcd-peers"))
        flags = {"listen-client-urls": url, "advertise-client-urls": url, "listen-peer-urls": peers}
        flags |= {"initial-advertise-peer-urls": peers, "initial-cluster": f"default={peers}"}
        flags |= {"data-dir": "etcd", "bcrypt-cost": "4"}
        arguments = [f"--{name}={value}" for name, value in flags.items()]
        self._processes.ensure("etcd", [self._programs / "etcd", *arguments], **self._identity)
        self._processes.wait_until("etcd", lambda: _is_healthy(url))
        # Whoever can write to etcd can make Patroni run commands.
        for path, body in [
            ("user/add", {"name": "root", "password": self._state.admin_password}),
            ("role/add", {"name": "root"}),
            ("user/grant", {"user": "root", "role": "root"}),
            ("enable", {}),
        ]:
            httpx.post(f"{url}/v3/auth/{path}", json=body, trust_env=False).raise_for_status()

    def _config(self, node: str) -> dict[str, Any]:
        def login(name: str) -> dict[str, str]:
            return {"username": name, "password": self._state.admin_password}

        def addresses(name: str, proxy: Proxy) -> dict[str, Any]:
            return {"listen": f"127.0.0.1:{self._state.port(name)}", "connect_address": f"127.0.0.1:{proxy.port}"}

        parameters = postgres.SETTINGS | {"wal_keep_size": "2GB", "max_wal_size": "4GB"}
        del parameters["listen_addresses"], parameters["default_transaction_isolation"]
        rules = [f"host {database} all 127.0.0.1/32 scram-sha-256" for database in ("all", "replication")]
        server = {"use_pg_rewind": True, "parameters": parameters, "pg_hba": rules}
        return {
            "scope": "loadtest",
            "name": node,
            "restapi": addresses(f"{node}-api", self._api[node]) | {"authentication": login("patroni")},
            "etcd3": {"hosts": f"127.0.0.1:{self._etcd[node].port}", "use_proxies": True} | login("root"),
            "bootstrap": {
                "dcs": TIMING | REPLICATION | {"maximum_lag_on_failover": 1 << 40, "postgresql": server},
                "initdb": ["no-sync", *({name: value} for name, value in postgres.TEXT.items())],
            },
            "postgresql": addresses(node, self._sql[node])
            | {
                "data_dir": str(self._folder / node),
                "bin_dir": str(self._server),
                "pgpass": str(self._folder / f"{node}.pgpass"),
                "authentication": {"superuser": login("postgres"), "replication": login("replicator")},
                "basebackup": [{"checkpoint": "fast"}, "no-sync"],
                "remove_data_directory_on_rewind_failure": True,
                "remove_data_directory_on_diverged_timelines": True,
            },
            "watchdog": {"mode": "off"},
        }


def _is_healthy(etcd: str) -> bool:
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(f"{etcd}/health", trust_env=False).is_success
    return False
