"""The hot operations: their XLA definitions, faster backends, and the probe that chooses among them."""
