"""Pipeline files, and the wiring of their stages."""
