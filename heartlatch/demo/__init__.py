"""The whole product in one command: a broker, the daemon, simulated sensors and a subscriber."""
