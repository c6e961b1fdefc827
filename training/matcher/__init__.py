"""Training the default matcher, and the models for cross-validation."""
