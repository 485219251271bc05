"""The cell simulator, with its baselines and its bound."""
