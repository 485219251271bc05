"""What closes the loop at a real site: senders that follow a grant, and feeds of the load."""
