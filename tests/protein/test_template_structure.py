"""Real entries with the awkward parts of the PDB, against Biopython's reading of them."""

import gzip
from datetime import date

import gemmi
import numpy as np
import pytest
from Bio.PDB import MMCIFParser

from parafold.protein.atoms import ATOM_INDEX, CA
from parafold.protein.template_structure import TemplateStructure
from tests.search.synthetic import A, B, structure

ENTRIES = {  # release date, and the length of each protein chain
    "1lcd": (date(1994, 1, 31), {"A": 51}),  # NMR models, DNA chains, author and label names differ
    "1a8o": (date(1998, 10, 14), {"A": 70}),  # MSE
    "3jqh": (date(2009, 11, 10), {"A": 167}),  # alternate locations, places with several residue types
    "4zhl": (date(2015, 9, 16), {"U": 247, "P": 10}),  # insertion codes
    "1gbt": (date(1994, 1, 31), {"A": 223}),
    "4zey": (date(2015, 5, 6), {"A": 84}),
}


@pytest.fixture
def real(shared):
    return lambda entry: shared / "users/real/mmcif" / f"{entry}.cif.gz"


@pytest.mark.parametrize("entry", ENTRIES)
def test_dates_and_sequences_are_those_that_the_entry_states(real, entry):
    structure = TemplateStructure(real(entry))
    assert (structure.release_date, {c.name: len(c.sequence) for c in structure.chains}) == ENTRIES[entry]
    stated = gemmi.cif.read(str(real(entry)))[0].find_values("_entity_poly.pdbx_seq_one_letter_code_can")
    assert {chain.sequence for chain in structure.chains} <= {gemmi.cif.as_string(s).replace("\n", "") for s in stated}


@pytest.mark.parametrize("entry", [*ENTRIES, "5kc1"])
def test_atoms_are_those_of_the_first_model_at_their_places_in_the_sequence(real, entry):
    with gzip.open(real(entry), "rt") as file:
        model = MMCIFParser(QUIET=True, auth_residues=False).get_structure(entry, file)[0]
    for chain in TemplateStructure(real(entry)).chains:
        positions, mask = np.zeros_like(chain.atoms[0]), np.zeros_like(chain.atoms[1])
        for residue in (residue for residue in model[chain.name] if residue.id[0] in (" ", "H_MSE")):
            if residue.is_disordered() == 2:  # several types: the first is the sequence's
                residue = residue.disordered_get_list()[0]
            atoms = {"SD" if atom.name == "SE" else atom.name: atom for atom in residue}
            if {"NH1", "NH2"} <= atoms.keys():
                atoms["NH1"], atoms["NH2"] = sorted((atoms["NH1"], atoms["NH2"]), key=lambda atom: atom - atoms["CD"])
            for name in atoms.keys() & ATOM_INDEX.keys():
                place = residue.id[1] - 1, ATOM_INDEX[name]
                positions[place], mask[place] = atoms[name].coord, True
        assert mask[:, CA].any()
        np.testing.assert_array_equal(chain.atoms[1], mask)
        np.testing.assert_array_equal(chain.atoms[0], positions)


@pytest.mark.parametrize("entry", ENTRIES)
def test_the_pdb_format_gives_the_same_chains(real, entry, tmp_path):
    revision = "REVDAT   1   14-OCT-98 1ABC    0\n"
    (tmp_path / "entry.pdb").write_text(revision + gemmi.read_structure(str(real(entry))).make_pdb_string())
    converted = TemplateStructure(tmp_path / "entry.pdb")
    assert converted.release_date == date(1998, 10, 14)
    for ours, theirs in zip(converted.chains, TemplateStructure(real(entry)).chains, strict=True):
        assert (ours.name, ours.sequence) == (theirs.name, theirs.sequence)
        np.testing.assert_array_equal(ours.atoms[0], theirs.atoms[0])


def atom_lines(sequence, chain="A"):
    return [
        line[:21] + chain + line[22:]
        for line in structure("1own", sequence).make_pdb_string().splitlines()
        if line.startswith("ATOM")
    ]


def with_ter_after_residue_20(lines):
    place = next(index for index, line in enumerate(lines) if int(line[22:26]) > 20)
    return [*lines[:place], "TER", *lines[place:]]


SAVED_AS = {
    "blank chain": lambda lines: "\n".join(line[:21] + " " + line[22:] for line in lines).encode(),
    "TER in a chain": lambda lines: "\n".join(with_ter_after_residue_20(lines)).encode(),
    "force field": lambda lines: "\n".join(lines).replace("HIS", "HIE").replace("CYS", "CYX").encode(),
    "coordinates only": lambda lines: "\n".join(line[:54] for line in lines).encode(),
    "carriage returns": lambda lines: "\r".join(lines).encode(),
    "UTF-16": lambda lines: "\n".join(lines).encode("utf-16"),
    "mmCIF": lambda lines: gemmi.read_pdb_string("\n".join(lines)).make_mmcif_document().as_string().encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_pdb_file_as_other_programs_save_it_gives_the_whole_chain(tmp_path, form):
    (tmp_path / "mine.pdb").write_bytes(SAVED_AS[form](atom_lines(A + "HC")))
    (chain,) = TemplateStructure(tmp_path / "mine.pdb").chains
    assert chain.sequence == A + "HC" and chain.atoms[1][:, CA].all()


def test_unnamed_chains_are_told_apart_by_ter_and_their_numbers(tmp_path):
    (tmp_path / "mine.pdb").write_text("\n".join([*atom_lines(A, " "), "TER", *atom_lines(B, " "), "TER", "END"]))
    assert [chain.sequence for chain in TemplateStructure(tmp_path / "mine.pdb").chains] == [A, B]
