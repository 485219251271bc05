"""Adapters that turn a monitoring system or a radio stack into `load` messages."""
