"""A graph of agents that answers business questions with checked numbers."""
