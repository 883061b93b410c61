"""Our MCP tools for any graph, acting as the run's user."""

import json
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from swarm.durable.tools import as_run_user
from swarm.errors import ToolFailed
from swarm.journal.attempt import current_attempt


class McpTools:
    async def acall(self, name: str, **arguments: Any) -> dict[str, Any]:
        async with as_run_user() as tools:
            return await tools.call(name, **arguments)

    def call(self, name: str, **arguments: Any) -> dict[str, Any]:
        return current_attempt().block_on(self.acall(name, **arguments), "mcp_tools().call")

    async def alangchain(self) -> list[BaseTool]:
        """Each tool that the server lists. A refusal comes back as the tool's text, for the model to act on."""
        async with as_run_user() as tools:
            listed = await tools.list()
        return [self._as_langchain(each.name, each.description or "", each.input_schema) for each in listed]

    def langchain(self) -> list[BaseTool]:
        return current_attempt().block_on(self.alangchain(), "mcp_tools().langchain")

    def _as_langchain(self, name: str, description: str, schema: dict[str, Any]) -> BaseTool:
        async def acall(**arguments: Any) -> str:
            try:
                return json.dumps(await self.acall(name, **arguments), ensure_ascii=False)
            except ToolFailed as error:
                raise ToolException(str(error)) from error

        def call(**arguments: Any) -> str:
            return current_attempt().block_on(acall(**arguments), name)

        return StructuredTool(
            name=name, description=description, args_schema=schema, func=call, coroutine=acall, handle_tool_error=True
        )


def mcp_tools() -> McpTools:
    return McpTools()
