"""AlphaFold's relaxation (supplement 1.8.6): minimise with heavy atoms restrained, and free those that stay wrong."""

from dataclasses import dataclass
from typing import Any

import gemmi
import numpy as np
import openmm
from jaxtyping import Bool, Float
from openmm import app, unit
from scipy.spatial import KDTree

from parafold.errors import InputError
from parafold.protein.structure import CLASH_RADII
from parafold.relax.preparation import Prepared, prepare, put_back
from parafold.relax.violations import Stereochemistry, Violations

_STIFFNESS = 10 * unit.kilocalories_per_mole / unit.angstrom**2
_TOLERANCE = 2.39 * unit.kilocalories_per_mole / unit.nanometer
_MAX_ROUNDS = 3
_OVERLAP = 0.8  # Å; shorter than any bond to a hydrogen
_MAX_PUSHES = 20
_BACKBONE = ("N", "CA", "C", "O")


@dataclass(frozen=True)
class _Round:
    positions: Float[np.ndarray, "atoms 3"]  # Å
    energies: tuple[float, float]  # kcal/mol, before and after


def relax(model: gemmi.Structure, max_iterations: int, platform: openmm.Platform) -> dict[str, Any]:
    """Relax the model in place, and return its entry of `relax_metrics.json`. 0 iterations are no limit."""
    prepared = prepare(model, platform)
    atoms = list(prepared.topology.atoms())
    system = app.ForceField("amber99sb.xml").createSystem(prepared.topology, constraints=app.HBonds)
    expected = _stereochemistry(system, atoms)
    residue_of = np.array([atom.residue.index for atom in atoms])
    restrained = expected.clash_radii > 0
    before = expected.check(prepared.positions)

    positions, rounds = _pushed_apart(prepared.positions), []
    for _ in range(_MAX_ROUNDS):
        rounds.append(_minimise(system, positions, restrained, max_iterations, platform))
        positions = rounds[-1].positions
        after = expected.check(positions)
        if not after.atoms.any():
            break
        restrained &= ~np.isin(residue_of, residue_of[after.atoms])

    if rounds[-1].energies[1] >= rounds[0].energies[0]:
        raise InputError("the minimiser could not lower the energy, as happens when many atoms overlap")
    put_back(model, prepared, positions)
    backbone = [atom.index for atom in atoms if atom.name in _BACKBONE]
    remaining = _by_residue(model, prepared, after)
    return {
        "remaining_violations": remaining,
        "remaining_violations_count": sum(remaining),
        "before": before.counts,
        "after": after.counts,
        "backbone_rmsd": round(float(np.sqrt(((positions - prepared.positions)[backbone] ** 2).sum(1).mean())), 3),
        "initial_energy": round(rounds[0].energies[0], 1),
        "final_energy": round(rounds[-1].energies[1], 1),
        "rounds": len(rounds),
        "disulfides": len(model.connections),
        "openmm": openmm.__version__,
    }


def _pushed_apart(positions: Float[np.ndarray, "atoms 3"]) -> Float[np.ndarray, "atoms 3"]:
    """Two atoms in nearly one place repel so steeply that the minimiser finds no step to take, for any atom."""
    positions, directions = positions.copy(), np.random.default_rng(0)
    for _ in range(_MAX_PUSHES):
        first, second = KDTree(positions).query_pairs(_OVERLAP, output_type="ndarray").T
        if not len(first):
            break
        apart = positions[first] - positions[second] + directions.normal(0, 1e-3, (len(first), 3))  # never zero
        shifts = apart * (0.55 * _OVERLAP / np.linalg.norm(apart, axis=1, keepdims=True) - 0.5)
        np.add.at(positions, first, shifts)
        np.subtract.at(positions, second, shifts)
    return positions


def _minimise(
    system: openmm.System,
    start: Float[np.ndarray, "atoms 3"],
    restrained: Bool[np.ndarray, "atoms"],
    max_iterations: int,
    platform: openmm.Platform,
) -> _Round:
    springs = openmm.CustomExternalForce("stiffness / 2 * ((x - home_x)^2 + (y - home_y)^2 + (z - home_z)^2)")
    springs.addGlobalParameter("stiffness", _STIFFNESS)
    for axis in "xyz":
        springs.addPerParticleParameter(f"home_{axis}")
    for index in np.flatnonzero(restrained).tolist():
        springs.addParticle(index, (start[index] / 10).tolist())  # nm
    held = openmm.XmlSerializer.clone(system)
    held.addForce(springs)
    context = openmm.Context(held, openmm.VerletIntegrator(0.001), platform)  # no step is ever taken
    context.setPositions(start * unit.angstrom)
    initial_energy = _energy(context)
    openmm.LocalEnergyMinimizer.minimize(context, _TOLERANCE, max_iterations)
    positions = context.getState(getPositions=True).getPositions(asNumpy=True).value_in_unit(unit.angstrom)
    result = _Round(positions, (initial_energy, _energy(context)))
    if not (np.isfinite(positions).all() and np.isfinite(result.energies).all()):
        raise InputError("the energy is not finite, as happens when two atoms are in the same place")
    return result


def _energy(context: openmm.Context) -> float:
    return context.getState(getEnergy=True).getPotentialEnergy().value_in_unit(unit.kilocalories_per_mole)


def _stereochemistry(system: openmm.System, atoms: list[app.Atom]) -> Stereochemistry:
    radii = np.array([CLASH_RADII.get(atom.element.symbol, 0.0) for atom in atoms])
    forces = {type(force): force for force in system.getForces()}
    stretch, bend = forces[openmm.HarmonicBondForce], forces[openmm.HarmonicAngleForce]
    bonds = [term for term in map(stretch.getBondParameters, range(stretch.getNumBonds())) if radii[term[:2]].all()]
    angles = [term for term in map(bend.getAngleParameters, range(bend.getNumAngles())) if radii[term[:3]].all()]
    return Stereochemistry(
        clash_radii=radii,
        bonds=np.array([term[:2] for term in bonds]),
        lengths=np.array([term[2].value_in_unit(unit.angstrom) for term in bonds]),
        corners=np.array([term[:3] for term in angles]),
        angles=np.array([term[3].value_in_unit(unit.radian) for term in angles]),
    )


def _by_residue(model: gemmi.Structure, prepared: Prepared, violations: Violations) -> list[int]:
    """1 for each of the model's residues that has a violation, and 0 for the others."""
    wrong = {prepared.places[atom.residue.index] for atom in prepared.topology.atoms() if violations.atoms[atom.index]}
    return [int((number, index) in wrong) for number, chain in enumerate(model[0]) for index in range(len(chain))]
