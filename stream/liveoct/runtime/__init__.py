"""The ZeroMQ runtime. docs/architecture.md shows how these modules fit together."""
