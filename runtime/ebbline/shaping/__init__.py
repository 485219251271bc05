"""`ebbline shape`: the kernel holds uploads in a low-priority class, and plans keep their deadlines."""
