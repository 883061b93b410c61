"""One file per node of the analyst's graph."""
