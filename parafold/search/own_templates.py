"""The user's own structures as templates. They need no database, and none is refused for being too like the query."""

import logging
from datetime import date
from functools import cached_property
from pathlib import Path

from parafold.errors import InputError
from parafold.features.template import Template
from parafold.protein.pairwise import align_close_sequences, extend_match, places_in_row
from parafold.protein.template_structure import (
    MMCIF_SUFFIXES,
    PDB_SUFFIXES,
    TemplateChain,
    TemplateStructure,
    structure_suffix,
)
from parafold.protein.text_files import uncompressed_name
from parafold.search.engine import Query
from parafold.search.fingerprint import fingerprint_if_readable
from parafold.search.hmmer import align_to_profile

log = logging.getLogger(__name__)

_MIN_CLOSE_RESIDUES = 10  # a shorter stretch matches by chance, unless it is the whole query


class OwnTemplates:
    def __init__(self, folder: Path, latest_date: date | None) -> None:
        if not folder.is_dir():
            raise InputError(f"--template_dir {folder} is not a folder.")
        suffixes = MMCIF_SUFFIXES + PDB_SUFFIXES
        self._paths = [path for path in sorted(folder.glob("[!.]*")) if structure_suffix(path) in suffixes]
        if not self._paths:
            raise InputError(f"--template_dir {folder} has no structure: no file ends in {', '.join(suffixes)}.")
        self._latest_date = latest_date
        self.identity = {path.name: fingerprint_if_readable(path) for path in self._paths}

    @cached_property
    def _chains(self) -> list[tuple[str, TemplateChain]]:
        """Every usable chain, with the name of its file."""
        chains = []
        for path in self._paths:
            try:
                structure = TemplateStructure(path)
                if self._latest_date and structure.release_date and structure.release_date > self._latest_date:
                    raise InputError(f"{path.name} was released on {structure.release_date}, after --max_template_date")
                chains += [(uncompressed_name(path).stem, chain) for chain in structure.chains]
                if structure.seems_cut_short:
                    log.warning("%s of --template_dir was edited or is cut short. Its atoms are used.", path.name)
            except InputError as problem:
                log.warning("A template of --template_dir was skipped: %s.", problem)
        return chains

    def templates(self, profile: Query) -> list[Template]:
        """Near-identical chains, most complete first, then homologues by score. Copies in a file count once."""
        query = profile[0]
        close, others = [], []
        for file, chain in self._chains:
            places = align_close_sequences(query, chain.sequence)
            if places and len(places) >= min(_MIN_CLOSE_RESIDUES, len(query)):
                close.append((file, _template(file, chain, len(query), places)))
            else:
                others.append((file, chain))
        matches = sorted(close, key=lambda match: -match[1].mask.sum())
        for index, domain in align_to_profile(profile, [chain.sequence for _, chain in others]) if others else ():
            file, chain = others[index]
            places = {column: domain.start + place for column, place in places_in_row(domain.row).items()}
            if len(profile) == 1:  # the profile of a single sequence leaves out ends that do match
                places = extend_match(query, chain.sequence, places)
            matches.append((file, _template(file, chain, len(query), places)))

        best: dict[tuple[str, str], Template] = {}
        for file, template in matches:
            rival = best.setdefault((file, template.letters), template)
            if template.mask.sum() > rival.mask.sum():
                best[file, template.letters] = template
        return [template for template in best.values() if template.has_atoms]


def _template(file: str, chain: TemplateChain, length: int, places: dict[int, int]) -> Template:
    return Template.from_atoms(f"{file}_{chain.name}", length, places, chain.sequence, chain.atoms)
