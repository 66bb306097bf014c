"""A physical simulator. It shares no optics code with the stages, so that each checks the other."""
