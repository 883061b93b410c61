"""Every call to the model: at temperature 0, with a cap on tokens and a deadline."""

import asyncio
import contextlib
import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from swarm.analyst.model_names import STAND_BY, ollama_tag
from swarm.durable.limits import limit
from swarm.errors import ModelFailed, TooLarge, first_line
from swarm.journal.attempt import ATTEMPT, current_attempt
from swarm.settings import Settings

Turn = tuple[str, str]  # role, text

_CHOICE_TOKENS = 300
_BYTES_PER_TOKEN = 2.5  # low on purpose: Ollama cuts a prompt that is too long without saying so


class ModelTooSlow(ModelFailed):
    """It missed its deadline."""


@dataclass(frozen=True)
class Model:
    settings: Settings

    @classmethod
    def of_this_run(cls) -> Model:
        return cls(current_attempt().settings)

    @property
    def is_trusted(self) -> bool:
        """Whether it may decide what a word means that matches nothing in the data."""
        wish = self.settings.model_reads_unknown_words
        return self.settings.model != STAND_BY if wish is None else wish

    def fits(self, turns: list[Turn], reply_tokens: int) -> bool:
        size = len(json.dumps(turns, ensure_ascii=False).encode()) / _BYTES_PER_TOKEN
        return size + reply_tokens <= self.settings.model_context

    async def write(self, turns: list[Turn], max_tokens: int) -> str | None:
        """None when the reply ran into the cap."""
        reply: BaseMessage = await self._call(turns, max_tokens, None)
        reasons = {reply.response_metadata.get(key) for key in ("done_reason", "finish_reason", "stop_reason")}
        return None if reasons & {"length", "max_tokens"} else reply.text.strip()

    async def choose(self, turns: list[Turn], options: dict[str, list[str]]) -> dict[str, str] | None:
        """One option for each field. None when the model does not keep to the schema, which does happen."""
        schema = {
            "title": "choice",
            "type": "object",
            "properties": {name: {"type": "string", "enum": values} for name, values in options.items()},
            "required": list(options),
            "additionalProperties": False,
        }
        chosen = (await self._call(turns, _CHOICE_TOKENS, schema))["parsed"]
        valid = isinstance(chosen, dict) and all(chosen.get(name) in values for name, values in options.items())
        return chosen if valid else None

    def chat(self, max_tokens: int) -> BaseChatModel:
        settings = self.settings
        if not settings.model:
            raise ModelFailed("No model is configured. Run `swarm up --with-model`, or set SWARM_MODEL.")
        return _chat(settings.model, settings.ollama_host, settings.model_context, max_tokens)

    async def _call(self, turns: list[Turn], max_tokens: int, schema: dict[str, Any] | None) -> Any:
        name, seconds = self.settings.model, self.settings.model_seconds
        if not self.fits(turns, max_tokens):
            raise TooLarge(
                f"The prompt would not fit the model's {self.settings.model_context} tokens (SWARM_MODEL_CONTEXT)."
            )
        # The limit is the fleet's, so it holds only inside a run.
        turn = limit(name, self.settings.model_concurrency) if name and ATTEMPT.get() else contextlib.nullcontext()
        try:
            chat = self.chat(max_tokens)
            async with turn, asyncio.timeout(seconds):
                return await (chat.with_structured_output(schema, include_raw=True) if schema else chat).ainvoke(turns)
        except ModelFailed:
            raise
        except TimeoutError:
            raise ModelTooSlow(f"The model {name} did not answer within {seconds:g} s.") from None
        except Exception as error:  # each provider has its own
            raise ModelFailed(f"The model {name} is unavailable: {first_line(error)}") from error


@lru_cache
def _chat(model: str, ollama_host: str | None, context: int, max_tokens: int) -> BaseChatModel:
    if tag := ollama_tag(model):
        from langchain_ollama import ChatOllama

        # One context size for all agents: another would make Ollama load the model again.
        return ChatOllama(
            model=tag, base_url=ollama_host, temperature=0, num_ctx=context, num_predict=max_tokens, reasoning=False
        )
    from langchain.chat_models import init_chat_model

    return init_chat_model(model, temperature=0, max_tokens=max_tokens)
