"""Units and table layout."""
