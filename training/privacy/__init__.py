"""Training what `heartlatch deid` reads and draws."""
