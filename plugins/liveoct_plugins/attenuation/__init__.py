"""The attenuation coefficient and its posterior."""
