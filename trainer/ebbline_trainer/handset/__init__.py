"""Training the handset's Q-table, and the paper's experiments."""
