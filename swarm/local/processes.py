"""Starts, finds and stops the stack's background processes."""

import contextlib
import hashlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from swarm.errors import SwarmError
from swarm.local.state import Started, State
from swarm.settings import home

READY_SECONDS = 120
STOP_SECONDS = 35


def log_file(name: str) -> Path:
    return home() / "logs" / f"{name}.log"


class Processes:
    def __init__(self, state: State) -> None:
        self._state = state

    def find(self, name: str) -> psutil.Process | None:
        if started := self._state.processes.get(name):
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(started.pid)
                if abs(process.create_time() - started.started_at) < 5 and _is_alive(process):
                    return process
        return None

    def ensure(
        self,
        name: str,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        *,
        depends_on: object = None,
        **popen: Any,
    ) -> None:
        """Start it, unless it is running with the same command, variables and `depends_on`."""
        recipe = hashlib.sha256(repr((list(map(str, command)), env, depends_on)).encode()).hexdigest()
        if self.find(name) and self._state.processes[name].recipe == recipe:
            return
        self.stop([name])
        log_file(name).parent.mkdir(mode=0o700, exist_ok=True)
        with log_file(name).open("ab") as log:
            process = psutil.Popen(
                command,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **popen,
            )
        self._state.processes[name] = Started(pid=process.pid, started_at=process.create_time(), recipe=recipe)
        self._state.save()

    def wait_until(self, name: str, is_ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + READY_SECONDS
        while not is_ready():
            if not self.find(name):
                lines = log_file(name).read_text(errors="replace").strip().splitlines() or ["it printed nothing"]
                raise SwarmError(f"{name} stopped: {lines[-1].removeprefix('Error: ')} (see `swarm logs {name}`)")
            if time.monotonic() > deadline:
                raise SwarmError(f"{name} is not ready after {READY_SECONDS} s. See `swarm logs {name}`.")
            time.sleep(0.05)

    def stop(self, names: Iterable[str]) -> None:
        running = {name: self.find(name) for name in names}
        for name, process in running.items():
            if process:
                # To PostgreSQL, SIGTERM means "when every client has left".
                _send(process, signal.SIGINT if name == "postgres" else signal.SIGTERM)
                _send(process, signal.SIGCONT)
        deadline = time.monotonic() + STOP_SECONDS
        for name, process in running.items():
            while process and _is_alive(process):
                if time.monotonic() > deadline:
                    _send(process, signal.SIGKILL)
                time.sleep(0.05)
            self._state.processes.pop(name, None)
        self._state.save()


def run_to_end(command: Sequence[str | Path], **popen: Any) -> None:
    done = subprocess.run(command, capture_output=True, text=True, **popen)
    if done.returncode:
        reason = " ".join(done.stderr.split())[-300:]
        raise SwarmError(f"{Path(command[0]).name} {command[1]} failed: {reason}")


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _send(process: psutil.Process, number: signal.Signals) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        process.send_signal(number)
