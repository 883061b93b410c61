"""What every route does before and after its own work: the token, the limits, and errors as statuses."""

import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from typing import Annotated, Any

import psycopg
from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from langgraph.store.base import InvalidNamespaceError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from swarm import errors
from swarm.db.users import User, holder_of
from swarm.journal.results import to_json
from swarm.jsontext import parse_json
from swarm.runtime.admission import MAX_REQUEST_BYTES
from swarm.server.services import CALLER, Caller, Services

log = logging.getLogger(__name__)

MAX_KEY_CHARACTERS = 500

_STATUSES: dict[type[Exception], int] = {  # the first that fits
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.TooLarge: 413,
    errors.BadInput: 422,
    errors.RuleViolation: 422,
    InvalidNamespaceError: 422,
    errors.TooMany: 429,
    errors.Unsupported: 501,
    errors.Unavailable: 503,
    errors.NotMigrated: 503,
    errors.DamagedJournal: 500,
    errors.SwarmError: 409,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "1"}}


def reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(value), status, headers, "application/json")


def no_content() -> Response:
    return Response(status_code=204)


def selected(item: dict[str, Any], fields: Sequence[str] | None) -> dict[str, Any]:
    if unknown := [name for name in fields or () if name not in item]:
        raise errors.BadInput(f"select: {unknown[0]!r} is not supported. Choose from {', '.join(item)}.")
    return {name: item[name] for name in fields} if fields else item


async def _caller() -> Caller:
    return CALLER.get()


Who = Annotated[Caller, Depends(_caller)]


class LimitedRequest(Request):
    async def chunks(self, limit: int) -> AsyncIterator[bytes]:
        too_large = errors.TooLarge(f"A request's body is at most {limit >> 20:,} MiB.")
        if int(self.headers.get("content-length", 0)) > limit:
            raise too_large
        async for chunk in self.stream():
            if (limit := limit - len(chunk)) < 0:
                raise too_large
            yield chunk

    async def read(self, *, is_json: bool = True) -> None:
        """Ahead of FastAPI, which would call any failure a 400."""
        self._body = b"".join([chunk async for chunk in self.chunks(MAX_REQUEST_BYTES)])
        if self._body and is_json:
            self._json = parse_json("The request's body", self._body)


class _GuardedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = {parameter.alias for parameter in self.dependant.query_params}

        async def guarded(request: Request) -> Response:
            try:
                services: Services = request.app.state.services
                key = request.headers.get("idempotency-key")
                CALLER.set(Caller(services, await _authenticate(services, request), key))
                if key is not None and not 0 < len(key) <= MAX_KEY_CHARACTERS:
                    raise errors.BadInput(f"An Idempotency-Key is 1 to {MAX_KEY_CHARACTERS} characters.")
                if unknown := request.query_params.keys() - known:
                    raise errors.BadInput(f"The parameter {min(unknown)!r} is not supported.")
                limited = LimitedRequest(request.scope, request.receive)
                await limited.read()
                return await handle(limited)
            except HTTPException:
                raise
            except Exception as error:
                return refusal(error)

        return guarded


def guarded_router(tag: str) -> APIRouter:
    return APIRouter(route_class=_GuardedRoute, tags=[tag])


async def _authenticate(services: Services, request: Request) -> User:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    token = bearer.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key")
    if token and (user := await holder_of(services.db, token)):
        return user
    raise errors.Unauthorized("Send a valid token, as the SDK's api_key or as `Authorization: Bearer`.")


def refusal(error: Exception) -> Response:
    status, detail = explain(error)
    return reply({"detail": detail}, status, _HEADERS.get(status))


def explain(error: Exception) -> tuple[int, str]:
    """The status, and what the caller may be told."""
    if isinstance(error, RequestValidationError):
        error = errors.BadInput(_first_fault([fault | {"loc": fault["loc"][1:]} for fault in error.errors()]))
    elif isinstance(error, ValidationError):
        error = errors.BadInput(_first_fault(error.errors()))
    elif isinstance(error, ClientDisconnect):
        error = errors.BadInput("The request's body did not arrive in full.")
    elif isinstance(error, psycopg.DataError | psycopg.errors.ProgramLimitExceeded | UnicodeError):
        error = errors.BadInput("An id, a name or metadata is too long, or holds a NUL or invalid Unicode.")
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
    if status == 500:
        log.error("A request failed.", exc_info=error)
    detail = {500: "The server failed. Its log says why.", 503: "The database is unavailable, or not migrated."}
    if status == 503:
        log.warning("%s", error)  # it may name hosts and logins
    return status, detail.get(status, str(error))


def _first_fault(faults: Sequence[Any]) -> str:
    fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
    place = ".".join(str(part) for part in fault["loc"] if "[" not in str(part)) or "The request's body"
    if fault["type"] == "extra_forbidden":
        return f"{place!r} is not supported."
    return f"{place}: {fault['msg'].removeprefix('Value error, ').rstrip('.')}."
