"""A door that opens to a heartbeat."""

__version__ = "0.2.0"
