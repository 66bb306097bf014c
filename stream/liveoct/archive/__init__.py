"""Reprocessing many recordings."""
