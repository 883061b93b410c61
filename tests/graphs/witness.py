"""How a test sees what its graphs did in other processes, and holds them at a point of its choice."""

import asyncio
import json
import os
import time
from pathlib import Path

FOLDER = Path(os.environ["WITNESS_FOLDER"])


def witness(event):
    with (FOLDER / "witness").open("a") as file:
        file.write(json.dumps([event, os.getpid()]) + "\n")


async def gate(name):
    while not (FOLDER / f"gate-{name}").exists():
        await asyncio.sleep(0.02)


def blocking_gate(name):
    while not (FOLDER / f"gate-{name}").exists():
        time.sleep(0.02)
