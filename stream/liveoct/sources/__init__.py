"""Opening a source, and making its frames ready for a run."""
