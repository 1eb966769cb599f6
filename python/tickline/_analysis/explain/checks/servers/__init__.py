"""Checks of a server's requests. Each finding is about one route."""
