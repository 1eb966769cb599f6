"""Passing or failing a build on its performance. Every pytest run imports this package."""
