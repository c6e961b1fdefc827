"""A door that opens to a heartbeat."""
