"""The handset half of the runtime. It needs msgpack and the standard library, and nothing else."""
