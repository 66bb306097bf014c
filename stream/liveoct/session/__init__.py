"""A run, with its case, its status and its commands."""
