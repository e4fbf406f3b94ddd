"""The command line, which parses and delegates."""
