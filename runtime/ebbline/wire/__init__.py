"""Decisions over ZeroMQ. `service` turns bytes into bytes; `server` and `client` put sockets around it."""

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5560"
