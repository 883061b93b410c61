"""What the nodes of a graph call."""
