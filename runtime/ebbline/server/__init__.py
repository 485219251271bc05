"""The answering end.

A request's way to its reply:

    server     owns the sockets: `router` for requests, and `stream` for SUB and PUB
    service    turns bytes into bytes, through the wire's codec and messages
    deciders   holds the controller and the agent, whose files `watch` and `folder` follow

`metrics`, `shadow` and the recorder observe the deciders.
"""
