"""Scores and ranking, from per-residue and per-pair arrays without padding."""
