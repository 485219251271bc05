"""Senders that follow a grant."""
