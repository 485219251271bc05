"""What both ends share: the codec, messages, endpoints and keys."""

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5560"
