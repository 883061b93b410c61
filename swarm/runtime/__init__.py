"""The queue, leases and workers."""
