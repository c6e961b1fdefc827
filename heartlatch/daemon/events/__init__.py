"""Putting events on record, and passing them on to the log and the broker."""
