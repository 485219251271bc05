"""The documented limits. Past one comes a quick refusal that names it."""

MAX_ROWS = 100_000
"""Rows in one state, or uploads in one cell: a plan this large still takes well under a second."""

MAX_OWNED_UPLOADS = 1_000
"""Uploads under one device key, over all cells: about 2 MB of a server's memory."""

MAX_MESSAGE_BYTES = 8 * 2**20
"""One message. It holds `MAX_ROWS` rows in either column form."""

MAX_REMEMBERED = 100_000
"""Cells or devices with a history. The longest silent is forgotten first."""

MAX_SPOOLED = 1_000_000
"""Files that wait in one spool. Any more stay in the folder until there is room."""

MAX_PROFILES = 10_000
"""Cells with a profile of their days, about 200 MB. Any more plan from their recent slots alone."""

MAX_POLICY_BYTES = 256 * 2**20
"""One policy file."""

MAX_NAME_CHARS = 256
"""A cell's, device's or UE's name. Names are remembered, so their length bounds memory."""

MAX_OWNED_DEVICES = 100
"""Handsets that are remembered under one device key. Its own longest silent is forgotten first."""

MAX_OWNED_MESSAGE_BYTES = 64 * 2**10
"""One message under a device key. It holds a handset's state with `MAX_OWNED_UPLOADS` transfers."""

MAX_SHAPED_UPLOADS = 20_000
"""Uploads behind one shaper. One address may have `MAX_DEVICE_UPLOADS` of them."""

MAX_DEVICE_UPLOADS = 256

MAX_CONNECTIONS = 20_000
"""Busy connections to the stores that get a queue each, `MAX_DEVICE_CONNECTIONS` for one address. Others share one."""

MAX_DEVICE_CONNECTIONS = 64

MAX_SHAPED_CELLS = 1_000
"""Cells behind one shaper. Their classes are numbered below the connections'."""

MAX_STORES, MAX_WIDE_RANGES = 200, 2_000
"""A shaper's stores, and its cells' address ranges that are too wide to hash. A packet is tried against each."""

MAX_DECLARATION_BYTES = 4096
"""The body of one declaration."""
