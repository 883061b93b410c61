"""`track`: makes any function's calls nodes of the execution graph."""

import contextlib
import functools
import inspect
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, cast, overload

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from swarm.errors import BadInput
from swarm.lineage.capture import spans
from swarm.lineage.capture.spans import CONTEXT, Span, Step, digest
from swarm.signatures import return_type, signature_of


@overload
def track[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def track[F: Callable[..., Any]](*, name: str | None = None) -> Callable[[F], F]: ...
def track(function: Callable[..., Any] | None = None, /, *, name: str | None = None) -> Any:
    """Records a call's arguments, result, time and outcome. Outside a run or a session it only calls."""

    def decorate[F: Callable[..., Any]](function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise BadInput("track takes no generator. Track the function that consumes it.")
        label = name or getattr(function, "__name__", type(function).__name__)

        @functools.wraps(function)
        def synchronous(*args: Any, **kwargs: Any) -> Any:
            with _call(label, function, args, kwargs) as (known, returned):
                return returned(known[0] if known else function(*args, **kwargs))

        @functools.wraps(function)
        async def asynchronous(*args: Any, **kwargs: Any) -> Any:
            with _call(label, function, args, kwargs) as (known, returned):
                return returned(known[0] if known else await function(*args, **kwargs))

        return cast(F, asynchronous if inspect.iscoroutinefunction(function) else synchronous)

    return decorate(function) if function else decorate


@contextlib.contextmanager
def _call(name: str, function: Any, args: Any, kwargs: Any) -> Iterator[tuple[list[Any], Callable[[Any], Any]]]:
    given = {"args": args, **kwargs}
    if CONTEXT.get():
        with contextlib.suppress(TypeError, ValueError):  # by name, so that a password is known for one
            given = signature_of(function).bind(*args, **kwargs).arguments
    with spans.recording("function", name, given) as span:

        def returned(output: Any) -> Any:
            if span:
                span.keep(output=output)
            return output

        yield [_as_returned(function, each) for each in replacement_for(span)], returned


def replacement_for(span: Span | None, input_digest: str = "") -> list[Any]:
    """Notes how a rewind can find this call again. Returns the result that one has put in its place, if any."""
    if span is None or span.step is None:
        return []
    key = input_digest or digest(without_addresses(json.dumps(span.payloads["input"], sort_keys=True)))
    site = digest([span.kind, span.name, *_places(span.step)])[:16]
    span.details |= {"digest": key, "site": site}
    if found := span.recorder.replay.replacement(span.step, site, key):
        span.details["replaced"] = True
    return [found.value] if found else []


def without_addresses(text: str) -> str:
    """The repr of an object such as `self` differs from worker to worker."""
    return re.sub(r" at 0x[0-9a-f]+", "", text)


def _places(step: Step) -> list[Any]:
    """A fork changes the ids of tasks and the outermost step's number, but no path and no number in a subgraph."""
    path = step.locate()[2]
    return [*_places(step.outer), path, step.number] if step.outer else [path]


def _as_returned(function: Any, value: Any) -> Any:
    """A replacement is JSON. It becomes the type that the function declares, if it can."""
    try:
        return TypeAdapter(return_type(function)).validate_python(value)
    except AttributeError, NameError, TypeError, PydanticUserError, ValidationError:
        return value
