"""Error rates, measured through the same path as a door."""
