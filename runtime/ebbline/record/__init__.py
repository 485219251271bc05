"""What happened at a server. `recorder` writes it to `files`: the recent past in full, which `replay` checks, and
a compact `history` of each slot's load and each upload's outcome.
"""
