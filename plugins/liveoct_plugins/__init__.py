"""The stages, sinks and presets that come with liveoct."""
