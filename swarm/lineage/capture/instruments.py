"""`instrument`: one line records the calls of an httpx client, a SQLAlchemy engine or an OpenAI client."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from swarm.errors import BadInput
from swarm.lineage.capture import spans
from swarm.lineage.capture.spans import CONTEXT

MAX_BODY_CHARACTERS = 10_000
MAX_PARAMETER_ROWS = 20


def instrument[T](client: T) -> T:
    """Sync or async. Returns the same object."""
    given: Any = getattr(client, "sync_engine", client)
    packages = {kind.__module__.partition(".")[0] for kind in type(given).__mro__}
    if getattr(given, "_is_recorded_by_swarm", False):
        return client
    if "openai" in packages and hasattr(given, "chat"):
        from swarm.lineage.capture.openai import watch_openai

        watch_openai(given)
    elif packages & {"httpx", "httpx2"} and hasattr(given, "send"):
        _watch_httpx(given)
    elif "sqlalchemy" in packages and hasattr(given, "pool"):
        _watch_engine(given)
    else:
        raise BadInput(
            f"instrument takes an httpx client, a SQLAlchemy engine or an OpenAI client, not {type(client).__name__}."
        )
    given._is_recorded_by_swarm = True
    return client


def trace_headers() -> dict[str, str]:
    """A W3C `traceparent` with which another service can join this run's graph. Empty outside a run or a session."""
    if (context := CONTEXT.get()) is None:
        return {}
    if (parent := context.parent) is None:  # a step has no span that the other service's calls could go under
        spans.finish(span := spans.begin(context, "handover", "traceparent"))
        parent = span.id
    return {"traceparent": f"00-{context.recorder.run_id.hex}-{parent}-01"}


def _watch_httpx(client: Any) -> None:
    send = client.send

    def synchronous(request: Any, **options: Any) -> Any:
        with _request(request) as answered:
            return answered(send(request, **options))

    async def asynchronous(request: Any, **options: Any) -> Any:
        with _request(request) as answered:
            return answered(await send(request, **options))

    client.send = asynchronous if inspect.iscoroutinefunction(send) else synchronous


@contextlib.contextmanager
def _request(request: Any) -> Iterator[Callable[[Any], Any]]:
    """Headers are left out: they are where credentials usually are."""
    given = {"url": str(request.url), "body": _body(request)}
    with spans.recording("http", f"{request.method} {request.url.host}", given) as span:
        if "traceparent" not in request.headers:
            request.headers.update(trace_headers())

        def answered(response: Any) -> Any:
            if span:
                span.keep(output={"status": response.status_code, "body": _body(response)})
                span.status = "error" if response.is_error else "ok"
            return response

        yield answered


def _body(message: Any) -> str | None:
    try:
        text: str = message.content[: 4 * MAX_BODY_CHARACTERS].decode(errors="replace")
    except RuntimeError:  # it is streamed, and reading it would take it from its owner
        return None
    return text[:MAX_BODY_CHARACTERS]


def _watch_engine(engine: Any) -> None:
    from sqlalchemy import event

    def before(connection: Any, cursor: Any, statement: str, parameters: Any, execution: Any, is_many: bool) -> None:
        if context := CONTEXT.get():
            span = connection.info["swarm_span"] = spans.begin(context, "sql", engine.dialect.name)
            named = getattr(execution, "compiled_parameters", None) or [parameters]  # by name, for redaction
            span.keep(input={"sql": statement, "parameters": named[:MAX_PARAMETER_ROWS] if is_many else named[0]})

    def after(connection: Any, cursor: Any, *_: object, error: BaseException | None = None) -> None:
        if connection is not None and (span := connection.info.pop("swarm_span", None)):
            span.keep(**({} if error else {"output": {"rows": cursor.rowcount}}))
            span.stop(error)
            spans.finish(span)

    event.listen(engine, "before_cursor_execute", before)
    event.listen(engine, "after_cursor_execute", after)
    event.listen(
        engine, "handle_error", lambda failure: after(failure.connection, None, error=failure.original_exception)
    )
