"""One fenced, append-only journal per thread, and the LangGraph checkpointer that reads and writes it."""
