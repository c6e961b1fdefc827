"""Several hosts that share one PostgreSQL database."""
