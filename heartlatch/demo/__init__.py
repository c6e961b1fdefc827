"""A demonstration that runs a broker, the daemon, simulated sensors and a subscriber."""
