"""Made-up protein families, structures and database folders, all seeded."""

import random
import shutil
from functools import cache

import gemmi
import numpy as np

from parafold.protein.alphabet import RESIDUE_NAMES, RESIDUES
from parafold.search.databases import LAYOUTS
from tests.requirements import require_that

SPECIES = ("HUMAN", "MOUSE", "YEAST", "ECOLI", "DROME", "CAEEL")
FASTA_DATABASES = ("uniref90", "mgnify", "small_bfd", "uniprot")


def protein(seed, length=60):
    return "".join(random.Random(f"protein {seed}").choices(RESIDUES, k=length))


def mutant(sequence, seed, rate=0.25):
    rng = random.Random(f"mutant {seed}")
    return "".join(rng.choice(RESIDUES) if rng.random() < rate else letter for letter in sequence)


A, B, C = protein("a"), protein("b", 50), protein("c", 70)
# Entry, its sequence and its release date. All are relatives of A.
ENTRIES = {f"{n}abc": (mutant(A, f"entry {n}", 0.06 * n), f"20{n:02}-01-01") for n in range(1, 7)}


def need(program, *other_paths):
    """Its path. CI must have every program."""
    found = next(filter(None, map(shutil.which, (program, *other_paths))), None)
    require_that(found, f"{program} is not installed")
    return found


def write_fasta(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f">{header}\n{sequence}\n" for header, sequence in records))
    return path


def homologues(database):
    """A relative of A, B and C in each species, every other one with an insertion, among unrelated proteins."""
    records = [(f"decoy{n}", protein(f"{database} decoy {n}", 80)) for n in range(20)]
    for family, sequence in enumerate((A, B, C)):
        for n, species in enumerate(SPECIES):
            accession = f"Q{family}{n}000"
            header = {
                "uniprot": f"tr|{accession}|{accession}_{species} A protein",
                "uniref90": f"UniRef90_{accession} A protein n=1 Tax={species} TaxID={n + 1} RepID={accession}",
            }.get(database, f"{database}_{accession}")
            relative = mutant(sequence, f"{database} {family} {n}", 0.2)
            records.append((header, relative[:25] + "GGG" * (n % 2) + relative[25:]))
    return records


def position(entry, place):
    """Of the CA atom of a residue in `mmcif`'s structures."""
    return np.array([3.8 * place, int(entry[0]), 0], np.float32)


@cache
def structure(entry, sequence, absent=()):
    """A straight backbone in chain A."""
    chain = gemmi.Chain("A")
    names = [RESIDUE_NAMES[RESIDUES.index(letter)] for letter in sequence]
    for place, name in enumerate(names):
        residue = gemmi.Residue()
        residue.name, residue.seqid, residue.label_seq = name, gemmi.SeqId(place + 1, " "), place + 1
        for atom_name, height in (("N", -1), ("CA", 0), ("C", 1), ("O", 2)):
            atom = gemmi.Atom()
            atom.name, atom.element = atom_name, gemmi.Element(atom_name[0])
            atom.pos = gemmi.Position(*position(entry, place)[:2], height)
            residue.add_atom(atom)
        if place not in absent:
            chain.add_residue(residue)
    made = gemmi.Structure()
    made.add_model(gemmi.Model(1)).add_chain(chain)
    made.setup_entities()
    made.entities[0].full_sequence = names
    return made


def mmcif(entry, sequence, released="2000-01-01", absent=()):
    """Laid out as the wwPDB's files are: a `#` line after every category, and the atoms last."""
    document = structure(entry, sequence, absent).make_mmcif_document()
    if released:
        document[0].set_pair("_pdbx_audit_revision_history.revision_date", released)
        document[0].move_item(-1, 0)
    options = gemmi.cif.WriteOptions()
    options.misuse_hash = True
    return document.as_string(options)


def build_data_dir(folder):
    """AlphaFold's reduced_dbs layout, without pdb70."""
    for name in FASTA_DATABASES:
        write_fasta(folder / LAYOUTS[name].path, homologues(name))
    records = [(f"{entry}_A mol:protein length:60  PROTEIN", sequence) for entry, (sequence, _) in ENTRIES.items()]
    records.insert(2, ("9dna_B mol:na length:8  DNA", "CG05GCAT"))
    write_fasta(folder / LAYOUTS["pdb_seqres"].path, records)
    (folder / LAYOUTS["mmcif_files"].path).mkdir(parents=True)
    for entry, (sequence, released) in ENTRIES.items():
        (folder / LAYOUTS["mmcif_files"].path / f"{entry}.cif").write_text(mmcif(entry, sequence, released))
    (folder / LAYOUTS["obsolete"].path).write_text(" LIST OF OBSOLETE COORDINATE ENTRIES AND SUCCESSORS\n")
    return folder
