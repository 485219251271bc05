"""The commands of the base install."""
