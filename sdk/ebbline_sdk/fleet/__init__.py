"""Fleets: the single-cell code, run on Ray for every cell of a long table."""
