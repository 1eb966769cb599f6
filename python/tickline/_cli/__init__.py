"""The command line. analyse.py serves every analysis, and each other command has a module."""
