"""Importing this registers the Gymnasium environments `ebbline/Cell-v0` and `ebbline/Handset-v0`.

Gymnasium imports it by itself when an id is written as `ebbline_sdk.environments:ebbline/Cell-v0`.
"""

import gymnasium

gymnasium.register("ebbline/Cell-v0", "ebbline_sdk.cell.environment:CellEnv")
gymnasium.register("ebbline/Handset-v0", "ebbline_sdk.handset.environment:HandsetEnv")
