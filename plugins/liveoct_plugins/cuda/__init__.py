"""The stages on an NVIDIA GPU. Each kernel follows the CPU's, which explains the method and is its reference."""
