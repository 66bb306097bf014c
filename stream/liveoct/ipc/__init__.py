"""Talking to other threads, processes and computers: messages, sockets, child processes and keys."""
