"""Residue and atom tables, and the sequence, alignment and structure types with their file formats."""
