"""The running service: configuration, wiring, supervision, events and the admin API."""
