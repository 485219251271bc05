"""The asking end: `client` asks through a `dealer`, and decides by a `local` rule when no reply comes."""
