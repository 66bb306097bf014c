"""Scales, colours and overlays, for the console, PNG, MP4, navigation and summaries alike."""
