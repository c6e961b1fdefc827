"""Train the model that `heartlatch deid` uses."""
