"""Fleets: the single-cell code, run for every cell of a table, on this machine or on a Ray cluster."""
