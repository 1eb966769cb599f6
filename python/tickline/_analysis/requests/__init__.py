"""A server's requests: what each took, where that time went, and what a change would save."""
