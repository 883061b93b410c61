"""Hands a run to LangGraph."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langgraph.runtime import RunControl
from langgraph.types import Command

from swarm.journal.attempt import current_attempt
from swarm.journal.contract import Contract, transient_fields
from swarm.journal.results import Result
from swarm.runtime import recovery
from swarm.runtime.graphs import Graph
from swarm.runtime.queue import Claim


class _ToolCalls(BaseCallbackHandler):
    """Notes which tool call each tool is serving. Code inside a tool has no other way to know."""

    run_inline = True
    ignore_chain = ignore_llm = ignore_chat_model = ignore_retriever = True

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **kwargs: Any) -> None:
        current_attempt().tool_calls[run_id] = kwargs.get("tool_call_id") or ""


_TOOL_CALLS = _ToolCalls()


async def invoke(graph: Graph, claim: Claim, control: RunControl) -> Result:
    config: RunnableConfig = {
        "configurable": {"thread_id": claim.cursor.thread.id},
        "metadata": {"run_id": str(claim.run_id)},
        "callbacks": [_TOOL_CALLS],
    }
    request, contract = claim.request, Contract.of(graph.config)
    input = Command(resume=request["resume"]) if "resume" in request else request["input"]
    if claim.attempt > 1 or (contract and isinstance(input, Command)):
        state = await graph.aget_state(config, subgraphs=True)
        input = recovery.unused_input(input, state, claim.run_id)
        if await recovery.is_at_breakpoint(graph, state, claim.run_id):
            return Result("interrupted", state.values)

    result = Result("success")
    hidden = {"__interrupt__", *transient_fields(graph.config)}
    payload: Any
    events = graph.astream(input, config, stream_mode=["values", "updates"], durability="sync", control=control)
    async for mode, payload in events:
        if mode == "values":
            result.values = payload
        elif "__interrupt__" in payload:
            result.status = "interrupted"
            result.interrupts += [{"id": each.id, "value": each.value} for each in payload["__interrupt__"]]
    if isinstance(result.values, dict):
        result.values = {name: value for name, value in result.values.items() if name not in hidden}
    return result
