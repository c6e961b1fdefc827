"""Error rates, measured by sending recordings through the same code as a door."""
