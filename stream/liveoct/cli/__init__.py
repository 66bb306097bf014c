"""The command line: thin shells on the API."""
