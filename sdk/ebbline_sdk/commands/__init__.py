"""The commands of the `sdk` extra."""
