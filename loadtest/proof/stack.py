"""The throwaway stack: a cluster, proxies in front of it, the real commands, and the scripted outside."""

import asyncio
import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import httpx

from swarm.db import accounts, admin
from swarm.db.database import Database
from swarm.db.migrate import migrate
from swarm.db.urls import with_login
from swarm.db.users import ROLES
from swarm.errors import SwarmError
from swarm.local.processes import Processes
from swarm.local.state import State
from swarm.settings import DEFAULT_TENANT, home

from ..prepare import create_tables
from .cluster import Cluster, Cockroach, fetch, wait_for
from .patroni import Patroni
from .plan import Plan
from .proxy import Proxy, at_ports

PYTHON = [sys.executable, "-P", "-m"]


@contextlib.contextmanager
def throwaway_stack(plan: Plan, keep_logs_in: Path | None) -> Iterator[Stack]:
    with contextlib.ExitStack() as cleanup:
        # Nothing may lead to the user's own database, model or tracing.
        foreign = ("SWARM_", "OTEL_", "LANGSMITH_", "LANGCHAIN_", "LOCUST_", "PATRONI_", "ETCD_", "PG")
        env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        env |= {"SWARM_HOME": tempfile.mkdtemp(prefix="swarm-loadtest-"), "no_proxy": "127.0.0.1"}
        cleanup.enter_context(mock.patch.dict(os.environ, env, clear=True))
        (state := State()).save()
        (home() / "logs").mkdir()
        janitor = [*PYTHON, "swarm_loadtest.proof.janitor"]
        sweeping = cleanup.enter_context(subprocess.Popen(janitor, stdin=subprocess.PIPE, start_new_session=True))
        cleanup.callback(sweeping.communicate)
        if keep_logs_in:
            cleanup.callback(shutil.copytree, home() / "logs", keep_logs_in, dirs_exist_ok=True)
        stack = Stack(plan, state, cleanup)
        try:
            stack.start()
            yield stack
        except SwarmError as error:
            reason = re.sub(r" \(?[Ss]ee `swarm logs .*", "", str(error))  # that command would not find this stack
            advice = f"The logs are in {keep_logs_in}." if keep_logs_in else "--logs FOLDER keeps the logs."
            raise SwarmError(f"{reason} {advice}") from error


class Stack:
    def __init__(self, plan: Plan, state: State, cleanup: contextlib.ExitStack) -> None:
        self.plan = plan
        self.state = state
        self.processes = Processes(state)
        is_patroni = plan.engine == "postgres"
        self.cluster: Cluster = (
            Patroni(state, self.processes, cleanup) if is_patroni else Cockroach(state, self.processes)
        )
        # Two sets, so that the workers' connections can be counted apart.
        self.workers_proxies = [cleanup.enter_context(Proxy(port)) for port in self.cluster.ports]
        self.services_proxies = [cleanup.enter_context(Proxy(port)) for port in self.cluster.ports]
        self.proxies = self.workers_proxies + self.services_proxies
        self.workers = [f"worker-{number}" for number in range(1, plan.workers + 1)]
        self.fleet = [*self.workers, "server", "mcp"]
        self.release: dict[str, str] = {}  # variables that make a process a newer release
        self.clients_record, self.outside_record = (home() / "logs" / f"{who}.jsonl" for who in ("clients", "outside"))
        self.http = cleanup.enter_context(httpx.Client(headers={"Authorization": f"Bearer {state.token}"}))

    def address(self, name: str) -> str:
        return f"http://127.0.0.1:{self.state.port(name)}"

    def start(self) -> None:
        outside = [*PYTHON, "swarm_loadtest.outside", f"--port={self.state.port('outside')}"]
        self.processes.ensure("outside", [*outside, f"--record={self.outside_record}"])
        self.cluster.start()
        asyncio.run(self._provision())
        for name in self.fleet:
            self.launch(name)
        for name in [*self.fleet, "outside"]:
            self.wait_until_ready(name)

    async def _provision(self) -> None:
        state = self.state
        async with Database(self.cluster.url) as db:
            await migrate(db)
            await admin.put_login(db, state.service_login, state.service_password)
            await admin.grant_service(db, state.service_login)
            user = await accounts.add_user(db, state.secret_key, DEFAULT_TENANT, "locust", ROLES)
            await accounts.add_token(db, user, state.token)
            await create_tables(db, state.service_login, user.login)
            await db.execute("CREATE TABLE loadtest.probes (at TIMESTAMPTZ)")

    def launch(self, name: str) -> None:
        plan, state, is_worker = self.plan, self.state, name in self.workers
        config, port = f"--config={plan.config}", f"--port={state.port(name)}"
        command = ["worker", config] if is_worker else ["serve", config, port] if name == "server" else ["mcp", port]
        proxies = self.workers_proxies if is_worker else self.services_proxies
        url = at_ports(self.cluster.url, *(proxy.port for proxy in proxies))
        env = {
            "SWARM_DATABASE_URL": with_login(url, state.service_login, state.service_password),
            "SWARM_SECRET_KEY": state.secret_key,
            "SWARM_MCP_URL": f"{self.address('mcp')}/mcp",
            "SWARM_LEASE_SECONDS": str(plan.lease),
            "SWARM_SLOTS": str(plan.slots),
            "SWARM_MODEL": "scripted",
            "OLLAMA_HOST": self.address("outside"),
            "LOADTEST_OUTSIDE_URL": self.address("outside"),
        }
        self.processes.ensure(
            name, [*PYTHON, "swarm", *command], env | self.cluster.settings | self.release, cwd=home()
        )

    def wait_until_ready(self, name: str) -> None:
        self.processes.wait_until(name, partial(self.lease_of if name in self.workers else self._answers, name))

    def _answers(self, name: str) -> bool:
        with contextlib.suppress(httpx.TransportError):
            return bool(self.http.get(f"{self.address(name)}/healthz"))
        return False

    def pid(self, name: str) -> int:
        return self.state.processes[name].pid

    def lease_of(self, worker: str) -> Any:
        found = self.fetch("SELECT lease_id FROM swarm_leases WHERE pid = %s AND NOT revoked", self.pid(worker))
        return found[0][0] if found else None

    def fetch(self, sql: str, *params: object) -> list[tuple[Any, ...]]:
        """As the admin, and past the proxies."""
        return wait_for("the database", lambda: [fetch(self.cluster.url, sql, params or None)])[0]

    def model_status(self, of: str) -> dict[int, Any]:
        """By a worker's pid: how many of its agents are `waiting` on the model, or the time of its `last_call`."""
        status = self.http.get(f"{self.address('outside')}/healthz", timeout=60).json()
        return {int(pid): value for pid, value in status[of].items()}
