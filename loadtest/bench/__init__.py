"""Benchmarks: what users call, beside the best alternative. `rows` lists them."""
