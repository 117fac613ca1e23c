"""Finds checkpoints and adapts the official arrays to the network's parameters, in NumPy."""
