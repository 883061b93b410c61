"""LangGraph's long-term memory, on the same cluster as the journal."""
