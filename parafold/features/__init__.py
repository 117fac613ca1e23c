"""Alignments and template hits to arrays: pairing, templates and the merging of chains."""

from parafold.features.own_alignment import features_without_search

__all__ = ["features_without_search"]
