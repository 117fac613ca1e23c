"""The structure module (Algorithms 20 and 22), in float32. Translations are in network units until atoms are placed."""

import haiku as hk
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from parafold.model.base import Module
from parafold.model.dropout import drop_out
from parafold.model.geometry import Frames, rotation_from_quaternion_vector, squared_distances
from parafold.model.parameters import apply_dense, apply_norm
from parafold.model.peptide_bonds import close_peptide_bonds
from parafold.model.side_chains import TorsionAngles, place_atoms
from parafold.model.types import Embeddings, Fold, Residues, Trajectory
from parafold.protein.atoms import CA

SCALARS, QUERY_POINTS, VALUE_POINTS = 16, 4, 8  # per head
_MASKED_LOGIT = -1e5
_SOFTPLUS_OF_ONE = 0.5413248546
_DROPOUT = 0.1
_REFINING_STEP = 0.125  # scales the updates of frames that start close to their place

Single = Float[Array, "residues width"]


class InvariantPointAttention(Module):
    def __call__(
        self, single: Single, frames: Frames, pair: Array, pair_bias: Array, mask: Bool[Array, "residues residues"]
    ) -> Single:
        count, heads = len(single), self.sizes.point_heads
        point_frames = frames.select(slice(None), None, None)

        def scalars(name: str) -> Float[Array, "residues heads scalars"]:
            return apply_dense(name, single, heads * SCALARS).reshape(count, heads, SCALARS)

        def points(name: str, per_head: int) -> Float[Array, "residues heads coordinates"]:
            local = apply_dense(name, single, heads * per_head * 3).reshape(count, heads, per_head, 3)
            return point_frames.to_global(local).reshape(count, heads, -1)

        head_weights = hk.get_parameter("point_weights", (heads,), init=hk.initializers.Constant(_SOFTPLUS_OF_ONE))
        point_scale = 0.5 * jax.nn.softplus(head_weights) * (2 / (9 * QUERY_POINTS)) ** 0.5
        query_points, key_points = (points(name, QUERY_POINTS).T for name in ("query_points", "key_points"))
        query_points, key_points = jax.lax.optimization_barrier((query_points, key_points))  # once, not once per pair
        # Differences are taken first: expanding the square would cancel digits far from the origin.
        distances = jnp.square(query_points[..., :, None] - key_points[..., None, :]).sum(0)
        logits = jnp.einsum("qhc,khc->hqk", scalars("query"), scalars("key")) * SCALARS**-0.5
        logits = (logits + pair_bias - point_scale[:, None, None] * distances) * 3**-0.5
        weights = jax.nn.softmax(logits + _MASKED_LOGIT * ~mask)

        values = jnp.concatenate([scalars("value"), points("value_points", VALUE_POINTS)], axis=-1)
        attended = jnp.einsum("hqk,khc->qhc", weights, values)
        local = point_frames.to_local(attended[..., SCALARS:].reshape(count, heads, VALUE_POINTS, 3))
        parts = [
            attended[..., :SCALARS],
            jnp.moveaxis(local, -1, 1),
            jnp.sqrt(jnp.square(local).sum(-1) + 1e-8),
            jnp.einsum("hqk,qkc->qhc", weights, pair),
        ]
        features = jnp.concatenate([part.reshape(count, -1) for part in parts], axis=-1)
        return apply_dense("output", features, self.sizes.single, "output")


class _Iteration(Module):
    def __call__(
        self, single: Single, frames: Frames, pair: Array, pair_bias: Array, mask: Array
    ) -> tuple[Single, Frames]:
        width = self.sizes.single
        attended = InvariantPointAttention(self.config, "attention")(single, frames, pair, pair_bias, mask)
        single = apply_norm("attention_norm", drop_out(self.config, single + attended, _DROPOUT))
        hidden = jax.nn.relu(apply_dense("transition_first", single, width, "relu"))
        hidden = jax.nn.relu(apply_dense("transition_second", hidden, width, "relu"))
        single += apply_dense("transition_third", hidden, width, "output")
        single = apply_norm("transition_norm", drop_out(self.config, single, _DROPOUT))
        update = apply_dense("frame_update", single, 6, "output")
        if self.config.refines_template:
            update *= _REFINING_STEP
        return single, frames.compose(Frames(rotation_from_quaternion_vector(update[:, :3]), update[:, 3:]))


class StructureModule(Module):
    def __call__(self, embeddings: Embeddings, residues: Residues, previous_positions: Array) -> Fold:
        """A refining network starts from `previous_positions`; AlphaFold starts with every residue at the origin."""
        sizes, scale, refines = self.sizes, self.config.position_scale, self.config.refines_template
        initial = apply_norm("single_norm", self.single(embeddings.first_row))
        pair = apply_norm("pair_norm", embeddings.pair.astype(jnp.float32))
        # The iterations share their parameters, so the pair bias is the same in all of them.
        pair_bias = jnp.moveaxis(apply_dense("pair_bias", pair, sizes.point_heads), -1, 0)
        iteration = _Iteration(self.config, "iteration")

        def iterate(state: tuple[Single, Frames], _: None) -> tuple[tuple[Single, Frames], Frames]:
            single, frames = iteration(*state, pair, pair_bias, residues.pair_mask)
            return (single, frames._replace(rotation=jax.lax.stop_gradient(frames.rotation))), frames

        first = Frames.from_backbone(previous_positions).scaled(1 / scale) if refines else Frames.identity(len(initial))
        start = (apply_dense("initial", initial, sizes.single), first)
        (single, _), steps = hk.scan(iterate, start, None, length=sizes.structure_iterations)
        trajectory = Trajectory(steps.scaled(scale), TorsionAngles(self.config, "torsions")(single, initial))
        backbone = trajectory.frames.select(-1)
        if refines:
            backbone = close_peptide_bonds(backbone, residues)
        positions = place_atoms(residues.aatype, backbone, trajectory.torsions)
        movement = _movement(positions, previous_positions, residues)
        return Fold(positions, single, movement, trajectory if refines else None)

    def single(self, first_row: Array) -> Single:
        return apply_dense("single", first_row, self.sizes.single).astype(jnp.float32)


def _movement(positions: Array, previous_positions: Array, residues: Residues) -> Float[Array, ""]:
    now, before = (jnp.sqrt(squared_distances(atoms[:, CA])) for atoms in (positions, previous_positions))
    return jnp.sqrt(jnp.square(now - before).mean(where=residues.pair_mask) + 1e-8)
