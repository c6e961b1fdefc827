"""A door's hardware: what moves its lock, and its badge readers and switches."""
