"""The console: the live view, the engineer's view and replay, in a browser."""
