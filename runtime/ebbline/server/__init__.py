"""The answering end.

A request's way to its reply:

    server     owns the sockets: `router` for requests and `stream` for SUB and PUB, behind the `gate`
    service    turns bytes into bytes, through the wire's codec and messages
    site       holds the coordinator, and gathers what happens into one event
    deciders   holds the controller and the agent, whose files `watch` and `folder` follow

The recorder, `metrics`, `shadow`, `rows` and the `board` observe that event. `status` reads the board.
"""
