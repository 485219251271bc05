"""Decisions over ZeroMQ.

A request's way to its reply:

    server     owns the sockets: `router` for requests and `stream` for SUB and PUB, behind `endpoints` and `keys`
    service    turns bytes into bytes: `codec` reads a frame, and `messages` makes a state of its map
    deciders   holds the controller and the agent, whose files `watch` and `folder` follow

`metrics`, `recorder` and `shadow` observe the deciders. `record` is the recorder's file, which `replay` checks.
At the other end, `client` asks through a `dealer`, and decides by a `local` rule when no reply comes.
"""

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5560"
