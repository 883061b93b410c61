"""Turns values and queries into vectors, as a store's `index` says."""

import asyncio
import contextvars
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

from langchain_core.embeddings import Embeddings
from langgraph.store.base import ensure_embeddings, get_text_at_path
from langgraph.store.base.embed import EmbeddingsLambda
from pydantic_core import to_json

from swarm.db.batches import Batcher
from swarm.errors import BadInput, first_line
from swarm.store.refusals import explained

MAX_DIMS = 16_000
OPERATORS = {"cosine": "<=>", "l2": "<->", "inner_product": "<#>"}


class Embedder:
    def __init__(self, index: Mapping[str, Any]) -> None:
        self._dims = index.get("dims")
        if not isinstance(self._dims, int) or not 1 <= self._dims <= MAX_DIMS:
            raise BadInput(f"An index needs `dims`, from 1 to {MAX_DIMS}, not {self._dims!r}.")
        self.distance: str = index.get("distance_type", "cosine")
        if self.distance not in OPERATORS:
            raise BadInput(f"`distance_type` is one of {', '.join(OPERATORS)}, not {self.distance!r}.")
        self._fields = _paths(index.get("fields") or ["$"])
        try:
            self.model = ensure_embeddings(index.get("embed"))
        except ValueError as error:
            raise BadInput(f"The index's `embed` cannot be used: {first_line(error)}") from error
        # Not the loop's own threads: sync nodes may fill those, each waiting for its embedding.
        self._threads = ThreadPoolExecutor(thread_name_prefix="swarm-embed")
        self._documents = Batcher(
            self._embed_together, most=64, lanes=4, is_one_callers_fault=lambda _: True, explain=explained
        )

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def of_value(self, value: dict[str, Any], fields: Sequence[str] | None) -> list[str]:
        paths = self._fields if fields is None else _paths(fields)
        texts = list(dict.fromkeys(text for path in paths for text in get_text_at_path(value, path)))
        if not texts:
            return []
        return [self._literal(vector) for vector in await self._documents.ask(texts, size=sum(map(len, texts)))]

    async def of_query(self, query: str) -> str:
        if not isinstance(query, str):
            raise BadInput(f"A query is a string, not {type(query).__name__}.")
        if self._is_async("aembed_query"):
            return self._literal(await self.model.aembed_query(query))
        return self._literal(await self._on_a_thread(lambda: self.model.embed_query(query)))

    async def _embed_together(self, batch: list[list[str]]) -> list[list[list[float]]]:
        texts = [text for ones_texts in batch for text in ones_texts]
        if self._is_async("aembed_documents"):
            vectors = await self.model.aembed_documents(texts)
        else:
            vectors = await self._on_a_thread(lambda: self.model.embed_documents(texts))
        if len(vectors) != len(texts):
            raise BadInput(f"The index's `embed` gave {len(vectors)} vectors for {len(texts)} texts.")
        rest = iter(vectors)
        return [list(islice(rest, len(ones_texts))) for ones_texts in batch]

    def _is_async(self, method: str) -> bool:
        if isinstance(self.model, EmbeddingsLambda):
            return hasattr(self.model, "afunc")
        return getattr(type(self.model), method) is not getattr(Embeddings, method)

    async def _on_a_thread[T](self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, contextvars.copy_context().run, work)

    def _literal(self, vector: Sequence[float]) -> str:
        try:
            numbers = list(map(float, vector))
        except (TypeError, ValueError) as error:
            raise BadInput(f"The index's `embed` must give lists of numbers: {first_line(error)}.") from error
        if len(numbers) != self._dims:
            raise BadInput(f"The index's `embed` gave {len(numbers)} dimensions, and its `dims` is {self._dims}.")
        if not math.isfinite(sum(numbers)):
            raise BadInput("The index's `embed` gave a number that is not finite.")
        return to_json(numbers).decode()


def _paths(fields: object) -> Sequence[str]:
    if isinstance(fields, str):
        return [fields]
    if not isinstance(fields, list | tuple) or not all(isinstance(path, str) for path in fields):
        raise BadInput(f"The fields to index are a list of paths, not {fields!r}.")
    return fields
