"""Model files and their checks, for classification and spectroscopy alike."""
