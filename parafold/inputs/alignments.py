"""An alignment as a target: its query, named after the file."""

from pathlib import Path

from parafold.inputs.record import Place, Record
from parafold.inputs.sequences import parse_chains
from parafold.protein.a3m import read_user_alignment
from parafold.protein.text_files import uncompressed_name


def read_alignment(path: Path) -> Record:
    """Reads every row, so that a ragged alignment is refused before any job starts."""
    name, place = uncompressed_name(path).stem, Place(path, 1)
    query = ":".join(read_user_alignment(path).chains)
    return Record(name, parse_chains(name, place, [(place.number, query)]), place, alignment_path=path)
