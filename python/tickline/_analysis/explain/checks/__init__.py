"""Each check is a function from a Run to the diagnoses that it supports."""
