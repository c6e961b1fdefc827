"""The operator's console: a web page, and the admin API behind a login."""
