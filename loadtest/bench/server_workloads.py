"""`swarm serve` with a worker, beside Aegra with Redis. Each is two Python processes, called through the real SDK."""

import asyncio
import contextlib
import json
import os
import resource
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import httpx
from langgraph_sdk import get_client
from langgraph_sdk.client import LangGraphClient

from loadtest import throwaway
from loadtest.bench.graphs import STEPS

AEGRA = "aegra-api==0.11.0"
CALLERS, RUNS_EACH = 50, 12
STREAMS, TOKENS = 1000, 15


class Timed(NamedTuple):
    thread_id: str
    seconds: float


class Server(NamedTuple):
    port: int
    token: str

    def sdk(self) -> LangGraphClient:
        return get_client(url=f"http://127.0.0.1:{self.port}", api_key=self.token)


@contextlib.asynccontextmanager
async def ours(url: str) -> AsyncIterator[Server]:
    server = Server(_free_port(), (await throwaway.with_a_user(url))["SWARM_TOKEN"])
    swarm = [sys.executable, "-m", "swarm"]
    with _running([[*swarm, "worker"], [*swarm, "serve", "--port", str(server.port)]], SWARM_DATABASE_URL=url):
        yield await _warmed_up(server)


@contextlib.asynccontextmanager
async def aegra(url: str) -> AsyncIterator[Server]:
    """In an environment of its own, with job slots for all the callers and up to 100 connections, at our durability."""
    folder = await throwaway.peer_environment("aegra", [AEGRA, "uvloop", "httptools"], "redis-server")
    python = [str(folder / "python"), "-I", "-m"]
    throwaway.use_read_committed(url)
    server, redis_port = Server(_free_port(), "none"), _free_port()
    env = {
        "DATABASE_URL": url,
        "AEGRA_CONFIG": "langgraph.json",
        "AEGRA_CHECKPOINT_DURABILITY": "sync",
        "REDIS_BROKER_ENABLED": "true",
        "REDIS_URL": f"redis://127.0.0.1:{redis_port}/0",
        "BENCH_TUNE_GC": "1",
        "N_JOBS_PER_WORKER": "20",
        "ENV_MODE": "PRODUCTION",
        "LOG_LEVEL": "WARNING",
    }
    redis = [str(folder / "redis-server"), "--bind", "127.0.0.1", "--port", str(redis_port), "--save", ""]
    api = [*python, "uvicorn", "aegra_api.main:app", "--port", str(server.port), "--no-access-log"]
    with _running([redis, api], **env):
        await _warmed_up(server)  # one process migrates; two at once would collide
    with _running([redis, [*api, "--workers", "2"]], **env, RUN_MIGRATIONS_ON_STARTUP="false"):
        yield await _warmed_up(server)


async def runs_per_second(server: Server, _: str) -> float:
    """Each caller has a client of its own: one connection pool for all would be the bottleneck."""
    async with contextlib.AsyncExitStack() as stack:
        callers = [await stack.enter_async_context(server.sdk()) for _ in range(CALLERS)]
        threads = []

        async def call(sdk: LangGraphClient, times: int) -> None:
            for _ in range(times):
                threads.append((await _one_run(sdk)).thread_id)

        await asyncio.gather(*(call(sdk, 1) for sdk in callers))
        started = time.perf_counter()
        await asyncio.gather(*(call(sdk, RUNS_EACH) for sdk in callers))
        seconds = time.perf_counter() - started
        for thread_id in threads:
            assert len((await callers[0].threads.get_state(thread_id))["values"]["notes"]) == STEPS  # type: ignore[call-overload]
        return CALLERS * RUNS_EACH / seconds


async def run_milliseconds(server: Server, _: str) -> float:
    """The median of runs that each find the server idle."""
    samples = []
    async with server.sdk() as sdk:
        for _turn in range(20):
            await asyncio.sleep(0.3 + secrets.randbelow(200) / 1000)
            samples.append((await _one_run(sdk)).seconds)
    return statistics.median(samples) * 1000


async def token_delay_milliseconds(server: Server, _: str) -> float:
    """The 95th percentile, from the model's making a token to its arrival. Each stream is a run of its own."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * STREAMS, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    input = {"begins_at": time.time() + 12, "tokens": TOKENS}
    body = json.dumps({"assistant_id": "clock", "input": input, "stream_mode": "messages-tuple"})
    request = f"POST /runs/stream HTTP/1.0\r\nx-api-key: {server.token}\r\ncontent-length: {len(body)}\r\n\r\n{body}"
    delays = []

    async def listen() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        writer.write(request.encode())
        async for line in reader:
            if line.startswith(b"data: [") and (made_at := json.loads(line[6:])[0]["content"]):
                delays.append(time.time() - float(made_at))
        writer.close()

    await asyncio.gather(*(listen() for _ in range(STREAMS)))
    assert len(delays) == STREAMS * TOKENS
    return statistics.quantiles(delays, n=20)[-1] * 1000


async def _one_run(sdk: LangGraphClient) -> Timed:
    """On a new thread. Streamed, since Aegra's `wait` looks only every two seconds."""
    thread_id = (await sdk.threads.create())["thread_id"]
    started = time.perf_counter()
    parts = sdk.runs.stream(thread_id, "steps", input={"notes": []}, stream_mode="updates")
    assert "error" not in {part.event async for part in parts}
    return Timed(thread_id, time.perf_counter() - started)


async def _warmed_up(server: Server) -> Server:
    async with asyncio.timeout(120), server.sdk() as sdk:
        while True:
            with contextlib.suppress(httpx.TransportError):
                await _one_run(sdk)
                return server
            await asyncio.sleep(0.2)


@contextlib.contextmanager
def _running(commands: Sequence[Sequence[str]], **env: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as processes:
        (Path(folder) / "graphs.py").write_bytes(Path(__file__).with_name("graphs.py").read_bytes())
        project = {"dependencies": ["."], "graphs": {name: f"./graphs.py:{name}" for name in ("steps", "clock")}}
        (Path(folder) / "langgraph.json").write_text(json.dumps(project))
        log = processes.enter_context((Path(folder) / "log").open("w"))
        for command in commands:
            process = subprocess.Popen(command, cwd=folder, env=os.environ | env, stdout=log, stderr=log)
            processes.enter_context(process)
            processes.callback(process.terminate)
        try:
            yield
        except BaseException:
            print(Path(log.name).read_text()[-3000:], file=sys.stderr)
            raise


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
