"""An MCP server for schema, cluster health and guarded reads."""
