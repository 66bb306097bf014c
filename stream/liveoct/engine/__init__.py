"""Queues, the hub, workers and their supervision. docs/architecture.md shows how they fit together."""
