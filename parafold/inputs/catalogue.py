"""The proteins that a screen's lists can name."""

import difflib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from parafold.errors import InputError
from parafold.inputs.names import safe_name
from parafold.inputs.reader import read_records
from parafold.inputs.record import Place, Record, quoted
from parafold.protein.text_files import uncompressed_name

_UNIPROT_HEADER = re.compile(r"(?:sp|tr)\|([^|\s]+)\|(\S+)")


def read_proteins(paths: Sequence[Path]) -> list[Record]:
    """Each record apart, whatever the model preset. Alignments are refused: the complexes would lose them."""
    records = list(read_records(paths, "auto"))
    if aligned := next((record for record in records if record.alignment_path), None):
        raise InputError(f"{aligned.place}: a screen takes sequences. Give the alignments with --msa_paths.")
    return records


def short_name(record: Record) -> str:
    """The UniProt accession, or else the header's first word."""
    uniprot = _UNIPROT_HEADER.match(record.name)
    return uniprot[1] if uniprot else record.name.split(" ")[0]


class Catalogue:
    """Finds a protein by its header, the header's first word, its UniProt accession or entry name, or its file."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.records = read_proteins(paths)
        self._by_name: dict[str, list[Record]] = {}
        for record in self.records:
            self._by_name.setdefault(record.name, []).append(record)
        headers = set(self._by_name)
        for record in self.records:
            uniprot = _UNIPROT_HEADER.match(record.name)
            aliases = {record.name.split(" ")[0], safe_name(record.name), *(uniprot.groups() if uniprot else ())}
            for alias in aliases - headers:
                self._by_name.setdefault(alias, []).append(record)

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def find(self, name: str, place: Place) -> tuple[str, tuple[str, ...]]:
        """The name to use in folders, and the chains. `place` is the line that asks."""
        if name in self:
            first, *others = self._by_name[name]
            if other := next((record for record in others if record.chains != first.chains), None):
                raise InputError(
                    f"{place}: {quoted(name)} names two different sequences: {first.place}; {other.place}."
                )
            return name, first.chains
        for path in (place.path.parent / name, Path(name)):
            if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
                records = read_proteins([path])
                if len(records) > 1:
                    raise InputError(f"{place}: {path} holds {len(records)} sequences, and stands for one here.")
                return uncompressed_name(path).stem, records[0].chains
        close = difflib.get_close_matches(name, self._by_name, n=1)
        hint = f"Did you mean {quoted(close[0])}?" if close else "Add its sequence to the input."
        raise InputError(f"{place}: {quoted(name)} is neither a sequence of the input nor a file. {hint}")
