"""The stack that `swarm up` runs on one machine."""
