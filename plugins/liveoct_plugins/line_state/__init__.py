"""What is under the beam in each line, from one frame and from its repeats."""
