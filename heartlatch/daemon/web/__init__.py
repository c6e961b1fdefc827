"""The admin API, and the console that is built on it."""
