"""Reading capture folders, which are the recorder's own format."""
