"""Every call to the model: at temperature 0, with a cap on tokens and a deadline."""

import asyncio
import json
from functools import lru_cache
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from swarm.analyst.model_names import ollama_tag
from swarm.durable.limits import limit
from swarm.errors import ModelFailed, TooLarge, first_line
from swarm.journal.attempt import current_attempt

Turn = tuple[str, str]  # role, text

_CHOICE_TOKENS = 300
_BYTES_PER_TOKEN = 2.5  # low on purpose: Ollama cuts a prompt that is too long without saying so


async def write(turns: list[Turn], max_tokens: int) -> str | None:
    """None when the reply ran into the cap."""
    reply: BaseMessage = await _call(turns, max_tokens, None)
    reasons = {reply.response_metadata.get(key) for key in ("done_reason", "finish_reason", "stop_reason")}
    return None if reasons & {"length", "max_tokens"} else reply.text.strip()


async def choose(turns: list[Turn], options: dict[str, list[str]]) -> dict[str, str] | None:
    """One option for each field. None when the model does not keep to the schema, which does happen."""
    schema = {
        "title": "choice",
        "type": "object",
        "properties": {name: {"type": "string", "enum": values} for name, values in options.items()},
        "required": list(options),
        "additionalProperties": False,
    }
    chosen = (await _call(turns, _CHOICE_TOKENS, schema))["parsed"]
    valid = isinstance(chosen, dict) and all(chosen.get(name) in values for name, values in options.items())
    return chosen if valid else None


async def _call(turns: list[Turn], max_tokens: int, schema: dict[str, Any] | None) -> Any:
    settings = current_attempt().settings
    if not settings.model:
        raise ModelFailed("No model is configured. Run `swarm up` without --no-model, or set SWARM_MODEL.")
    if len(json.dumps(turns, ensure_ascii=False).encode()) / _BYTES_PER_TOKEN + max_tokens > settings.model_context:
        raise TooLarge(f"The prompt would not fit the model's {settings.model_context} tokens (SWARM_MODEL_CONTEXT).")
    try:
        chat = _chat(settings.model, settings.ollama_host, settings.model_context, max_tokens)
        async with limit(settings.model, settings.model_concurrency), asyncio.timeout(settings.model_seconds):
            return await (chat.with_structured_output(schema, include_raw=True) if schema else chat).ainvoke(turns)
    except TimeoutError:
        raise ModelFailed(f"The model {settings.model} did not answer within {settings.model_seconds:g} s.") from None
    except Exception as error:  # each provider has its own
        raise ModelFailed(f"The model {settings.model} is unavailable: {first_line(error)}") from error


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
