"""Who may enter, and when the lock moves. Nothing here does I/O or reads a clock. Start at door.py."""
