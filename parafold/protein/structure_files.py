"""Reads a predicted structure from a PDB or mmCIF file, whichever program wrote it."""

from pathlib import Path

import gemmi
import numpy as np

from parafold.errors import InputError
from parafold.protein.alphabet import RESIDUE_NAMES, UNKNOWN
from parafold.protein.atoms import ATOM_COUNT, ATOM_INDEX
from parafold.protein.structure import Structure, set_entities
from parafold.protein.text_files import read_lines

_TOKENS = {name: token for token, name in enumerate(RESIDUE_NAMES)}


def read_model(path: Path) -> gemmi.Structure:
    """The file's first model, without waters, ligands and hydrogens, and with entities and label_seq set."""
    text = "\n".join(line for _, line in read_lines(path)) + "\n"
    is_mmcif = "\n_atom_site." in text
    try:
        model = gemmi.read_structure_string(text, format=gemmi.CoorFormat.Mmcif if is_mmcif else gemmi.CoorFormat.Pdb)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{path} is not a valid {'mmCIF' if is_mmcif else 'PDB'} file: {error}") from error
    del model[1:]
    model.setup_entities()
    model.remove_ligands_and_waters()
    model.remove_hydrogens()
    model.remove_alternative_conformations()
    model.remove_empty_chains()
    if not len(model) or not len(model[0]):
        raise InputError(f"{path} holds no protein atoms. It must be a PDB or mmCIF file.")
    for chain in model[0]:
        if odd := next((residue for residue in chain if residue.name not in _TOKENS or not len(residue)), None):
            raise InputError(f"{path}: {odd.name} {odd.seqid} of chain {chain.name} is not a standard amino acid.")
    _label_sequences(model)
    return model


def _label_sequences(model: gemmi.Structure) -> None:
    """Give each chain an entity. Where the file states no sequence that fits, it is that of the residues present."""
    model.assign_label_seq_id()
    entities: dict[tuple[str, ...], list[str]] = {}
    for chain in model[0]:
        sequence = model.get_entity_of(chain.get_polymer()).full_sequence
        if any(not 0 < (residue.label_seq or 0) <= len(sequence) for residue in chain):
            sequence = [residue.name for residue in chain]
            for position, residue in enumerate(chain, start=1):
                residue.label_seq = position
        entities.setdefault(tuple(sequence), []).append(chain.name)
        for residue in chain:
            residue.subchain = chain.name
    set_entities(model, entities)


def to_structure(model: gemmi.Structure, length: int | None = None) -> Structure:
    """One row per residue of the chains' sequences, so also for X, which has no atoms.

    A file without sequences leaves X out. Where `length` shows that, each chain's residue numbers place the rest.
    """
    chains = list(model[0])
    sizes = [len(model.get_entity_of(chain.get_polymer()).full_sequence) for chain in chains]
    numbered_sizes = [max(residue.seqid.num or 0 for residue in chain) for chain in chains]
    by_number = sum(sizes) != length == sum(numbered_sizes)
    sizes = numbered_sizes if by_number else sizes
    count = sum(sizes)
    aatype, numbers, plddt = np.full(count, UNKNOWN), np.zeros(count, int), np.zeros(count)
    positions = np.full((count, ATOM_COUNT, 3), np.nan)
    for chain, start in zip(chains, np.cumsum([0, *sizes]).tolist(), strict=False):
        for residue in chain:
            row = start + (residue.seqid.num if by_number else residue.label_seq) - 1
            aatype[row], numbers[row], plddt[row] = _TOKENS[residue.name], residue.seqid.num, residue[0].b_iso
            for atom in residue:
                if (slot := ATOM_INDEX.get(atom.name)) is not None:
                    positions[row, slot] = atom.pos.tolist()
    return Structure(aatype, numbers, np.repeat(np.arange(len(chains)), sizes), positions, plddt)
