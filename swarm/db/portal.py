"""Runs coroutines on one event loop for callers on any thread, so that logic is written once, async."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Coroutine
from typing import Any

import uvloop

from swarm.errors import SwarmError


class Portal:
    """Uses the loop that it is told to adopt. Failing that, it starts one on a thread of its own."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    def adopt_running_loop(self) -> None:
        self._loop = self._loop or asyncio.get_running_loop()

    def start[T](self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop or self._start_thread())

    def call[T](self, work: Coroutine[Any, Any, T]) -> T:
        if self._loop and self._loop is running_loop():
            work.close()
            raise SwarmError("A sync call would block the loop that must serve it. Use the async method.")
        return self.start(work).result()

    def open(self, opening: Coroutine[Any, Any, object]) -> None:
        """For an `__enter__`: if that fails no `__exit__` follows, so the thread is stopped here."""
        try:
            self.call(opening)
        except BaseException:
            self.stop()
            raise

    async def run[T](self, work: Coroutine[Any, Any, T]) -> T:
        if self._loop is asyncio.get_running_loop():
            return await work
        return await asyncio.wrap_future(self.start(work))

    def stop(self) -> None:
        if self._thread and self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._loop = self._thread = None

    def _start_thread(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                loop = uvloop.new_event_loop()
                self._thread = threading.Thread(target=loop.run_forever, name="swarm-io", daemon=True)
                self._thread.start()
                self._loop = loop
            return self._loop


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
