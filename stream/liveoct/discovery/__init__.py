"""Finding and loading plugins, which sources and pipelines both do."""
