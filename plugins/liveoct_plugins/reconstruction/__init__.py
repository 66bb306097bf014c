"""From spectra to intensity."""
