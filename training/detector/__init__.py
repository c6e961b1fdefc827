"""Training the R-peak detector, and the marked recordings that also measure it."""
