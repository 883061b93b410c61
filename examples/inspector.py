"""A tool-calling agent that looks at the schema and the cluster's health, with its user's own privileges."""

import os
from typing import Any

from langchain.agents import create_agent
from langchain_ollama import ChatOllama
from langgraph.graph import START, MessagesState, StateGraph

from swarm import mcp_tools

model = ChatOllama(model=os.environ.get("EXAMPLE_MODEL", "qwen2.5-coder:7b"), temperature=0, num_predict=500)


async def inspect(state: MessagesState) -> Any:
    agent = create_agent(
        model, await mcp_tools().alangchain(), system_prompt="You look after a database. Use the tools."
    )
    return await agent.ainvoke({"messages": list(state["messages"])})


graph = StateGraph(MessagesState).add_node(inspect).add_edge(START, "inspect").compile()
