"""`tickline attach`."""
