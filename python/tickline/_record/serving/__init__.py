"""Records the requests of a web application."""
