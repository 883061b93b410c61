"""all-MiniLM-L6-v2. Loading it takes seconds and 500 MB, so it happens once, on first use."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from swarm.analyst import hub

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_FILES = ["*.json", "vocab.txt", "model.safetensors"]
_ONE_AT_A_TIME = threading.Lock()


def download(announce: Callable[[str], object] = lambda line: None) -> str:
    """Returns the model's folder. Once that is there, nothing is asked of the network."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    needed = ("model.safetensors", "tokenizer.json", "modules.json", "1_Pooling/config.json")
    if all(isinstance(try_to_load_from_cache(MODEL, name), str) for name in needed):
        return snapshot_download(MODEL, allow_patterns=_FILES, local_files_only=True)
    return str(hub.download(MODEL, _FILES, announce))


async def embed(texts: Sequence[str]) -> list[str]:
    """Unit vectors, spelt as SQL's `vector` type reads them."""
    return await asyncio.to_thread(_embed, list(texts))


def _embed(texts: list[str]) -> list[str]:
    with _ONE_AT_A_TIME:
        vectors = _model().encode(texts, normalize_embeddings=True, show_progress_bar=False)
    return [str(vector.tolist()) for vector in vectors]


@cache
def _model() -> Any:
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    return SentenceTransformer(download(), device="cpu", local_files_only=True)
