"""The one reader of what users bring: FASTA, tables, alignments, folders of them, and screens."""

from parafold.inputs.names import safe_name
from parafold.inputs.reader import read_targets
from parafold.inputs.screens import read_screen

__all__ = ["read_screen", "read_targets", "safe_name"]
