"""The one reader of what users bring: FASTA, tables, alignments, folders of them, and screens."""

from parafold.inputs.names import safe_name
from parafold.inputs.reader import read_sequences, read_targets, read_whole_files
from parafold.inputs.screens import read_screen

__all__ = ["read_screen", "read_sequences", "read_targets", "read_whole_files", "safe_name"]
