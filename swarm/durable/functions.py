"""Lets one async protocol wrap an author's function, whether that is sync or async."""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic import TypeAdapter, ValidationError

from swarm.durable.forks import carried_over
from swarm.durable.slots import Site, locate
from swarm.errors import AttemptClosed, BadInput, SwarmError
from swarm.journal.calls import Stage
from swarm.signatures import annotations_of, return_type, signature_of

Protocol = Callable[[Site, inspect.BoundArguments], Coroutine[Any, Any, bytes]]

_INSIDE: contextvars.ContextVar[str | None] = contextvars.ContextVar("swarm_durable_call", default=None)
# Apart from the nodes' threads, which may all be waiting for these.
_THREADS = ThreadPoolExecutor(1024, "swarm-call")


async def call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    work = functools.partial(contextvars.copy_context().run, function, *args, **kwargs)
    result = await asyncio.get_running_loop().run_in_executor(_THREADS, work)
    return await result if inspect.isawaitable(result) else result


class Durable:
    """A function whose result is recorded as JSON, and read back by its return annotation."""

    def __init__(
        self, kind: str, function: Callable[..., Any], name: str, supplied: str, *, must_take_it: bool
    ) -> None:
        self.kind = kind
        self.function = function
        self.name = name
        signature = signature_of(function)
        self.takes_supplied = supplied in signature.parameters
        if self.takes_supplied and signature.parameters[supplied].kind != inspect.Parameter.KEYWORD_ONLY:
            raise BadInput(f"{name}: `{supplied}` is supplied by the runtime, so put it after `*`.")
        if must_take_it and not self.takes_supplied:
            raise BadInput(f"{name} needs a keyword-only parameter `{supplied}`.")
        self.signature = signature.replace(parameters=[p for p in signature.parameters.values() if p.name != supplied])

    @functools.cached_property
    def _result_type(self) -> TypeAdapter[Any]:
        return TypeAdapter(return_type(self.function))

    def dump(self, result: Any) -> bytes:
        return self._result_type.dump_json(result, warnings=False, fallback=repr)

    def objection(self, json: bytes) -> str | None:
        """Why a result that a person gave is not of the function's type, if it is not."""
        try:
            self._result_type.validate_json(json)
        except ValidationError as error:
            fault = error.errors()[0]
            reason = ": ".join([*map(str, fault["loc"]), fault["msg"]])
            return f"The result that was given is not what {self.name} returns. {reason}."
        return None

    def wrap(self, protocol: Protocol) -> Callable[..., Any]:
        def begin(args: Any, kwargs: Any) -> tuple[Site, inspect.BoundArguments]:
            if outer := _INSIDE.get():
                raise SwarmError(f"{self.name} cannot be called from inside {outer}. Call each from the node.")
            arguments = self.signature.bind(*args, **kwargs)
            arguments.apply_defaults()
            self._result_type  # noqa: B018 (an annotation that cannot be recorded must fail before the call)
            return locate(self.kind, self.name, arguments.arguments), arguments

        async def in_turn(site: Site, arguments: inspect.BoundArguments) -> bytes:
            # A try whose caller gave up on it may still be under way. The next one waits, and gets its outcome.
            async with site.attempt.locks[site.slot]:
                if carried := carried_over(site, self.objection):
                    await site.attempt.record(site.slot, carried)
                last = site.attempt.calls.get(site.slot)
                return last.json if last and last.stage == Stage.REUSED else await protocol(site, arguments)

        async def run(site: Site, arguments: inspect.BoundArguments) -> Any:
            await site.prepare()
            await site.confirm_refusals()
            if site.attempt.is_closed:
                raise AttemptClosed(f"{self.name} was not called, because its run has paused or ended.")
            context = contextvars.copy_context()
            context.run(_INSIDE.set, self.name)
            # Its own task, so that it is seen through even when LangGraph cancels the node.
            task = asyncio.create_task(in_turn(site, arguments), context=context)
            site.attempt.in_flight.add(task)
            task.add_done_callback(site.attempt.in_flight.discard)
            task.add_done_callback(lambda done: done.cancelled() or done.exception())  # its caller may have gone
            try:
                outcome = await asyncio.shield(task)
            except BaseException as error:
                site.raised(error)
                raise
            return self._result_type.validate_json(outcome)

        async def asynchronous(*args: Any, **kwargs: Any) -> Any:
            site, arguments = begin(args, kwargs)
            return await run(site, arguments)

        def synchronous(*args: Any, **kwargs: Any) -> Any:
            site, arguments = begin(args, kwargs)
            return site.attempt.block_on(run(site, arguments), self.name)

        wrapper = asynchronous if inspect.iscoroutinefunction(self.function) else synchronous
        functools.update_wrapper(wrapper, self.function)
        # So that a tool made from it does not offer the supplied parameter to a model.
        wrapper.__signature__ = self.signature  # type: ignore[union-attr]
        wrapper.__annotations__ = {
            name: hint
            for name, hint in annotations_of(self.function).items()
            if name in (*self.signature.parameters, "return")
        }
        return wrapper
