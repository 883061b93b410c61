"""Records an OpenAI client's chat completions and responses, streamed or not."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from swarm.lineage.capture.model_calls import Model, ModelCall
from swarm.lineage.capture.spans import CONTEXT, Context


def watch_openai(client: Any) -> None:
    is_async = hasattr(client, "__aenter__")
    for resource in (client.chat.completions, client.responses):
        for name in ("create", "parse"):
            setattr(resource, name, _recorded(getattr(resource, name), str(client.base_url), is_async))


def _recorded(create: Callable[..., Any], url: str, is_async: bool) -> Callable[..., Any]:
    def synchronous(**request: Any) -> Any:
        if (context := CONTEXT.get()) is None:
            return create(**request)
        with (call := _Call(context, url, request)).failing():
            return call.wrap(create(**request))

    async def asynchronous(**request: Any) -> Any:
        if (context := CONTEXT.get()) is None:
            return await create(**request)
        with (call := _Call(context, url, request)).failing():
            return call.wrap(await create(**request))

    return functools.wraps(create)(asynchronous if is_async else synchronous)


class _Call(ModelCall):
    def __init__(self, context: Context, url: str, request: dict[str, Any]) -> None:
        prompt = request.get("messages") or {name: request.get(name) for name in ("instructions", "input")}
        super().__init__(context, Model(str(request.get("model")), "openai", url), prompt)
        self.check_budgets()
        self._is_streamed = bool(request.get("stream"))
        self._parts = {"content": "", "reasoning": ""}
        self._tool_calls: list[Any] = []
        self._tokens = 0, 0
        self._is_over = False

    @contextlib.contextmanager
    def failing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.end(error)
            raise

    def wrap(self, reply: Any) -> Any:
        if self._is_streamed:
            return _Stream(reply, self)
        self.take(reply)
        self.end()
        return reply

    def take(self, piece: Any) -> None:
        """A whole reply, or a piece of a stream, of either API."""
        if getattr(piece, "type", "") in ("response.completed", "response.incomplete"):
            piece = piece.response
        if usage := getattr(piece, "usage", None):
            names = (
                ("input_tokens", "output_tokens")
                if hasattr(usage, "input_tokens")
                else ("prompt_tokens", "completion_tokens")
            )
            self._tokens = getattr(usage, names[0]) or 0, getattr(usage, names[1]) or 0
        for choice in (getattr(piece, "choices", None) or [])[:1]:
            message = getattr(choice, "delta", None) or choice.message
            self._parts["content"] += message.content or ""
            self._parts["reasoning"] += (
                getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None) or ""
            )
            self._tool_calls += [call.model_dump(exclude_none=True) for call in message.tool_calls or ()]
        for item in getattr(piece, "output", None) or ():
            if item.type == "message":
                self._parts["content"] += "".join(getattr(part, "text", "") for part in item.content)
            elif item.type == "reasoning":
                self._parts["reasoning"] += "".join(part.text for part in item.summary)
            else:
                self._tool_calls.append(item.model_dump(exclude_none=True))

    def end(self, error: BaseException | None = None) -> None:
        if not self._is_over:
            self._is_over = True
            reply = {"content": self._parts["content"]} | ({"tool_calls": self._tool_calls} if self._tool_calls else {})
            self.keep_reply(reply, self._parts["reasoning"])
            self.bought(self._tokens, error)


class _Stream:
    """Stands in for the client's sync or async stream."""

    def __init__(self, stream: Any, call: _Call) -> None:
        self._stream, self._call = stream, call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[Any]:
        with self._call.failing():
            for piece in self._stream:
                self._call.take(piece)
                yield piece
        self._call.end()

    async def __aiter__(self) -> AsyncIterator[Any]:
        with self._call.failing():
            async for piece in self._stream:
                self._call.take(piece)
                yield piece
        self._call.end()

    def __next__(self) -> Any:
        self._call.take(piece := next(self._stream))
        return piece

    async def __anext__(self) -> Any:
        self._call.take(piece := await anext(self._stream))
        return piece

    def __enter__(self) -> _Stream:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._call.end(error)
        self._stream.close()

    async def __aenter__(self) -> _Stream:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._call.end(error)
        await self._stream.close()
