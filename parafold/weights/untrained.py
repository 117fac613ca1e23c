"""Makes untrained parameters from a seed, and recognises a file of them."""

import zlib

import numpy as np

from parafold.weights.adapter import Params, Shapes

_VECTOR_SPREAD = 0.1
_STEP_SHARE = 0.1  # keeps the atoms within the range of a PDB file
# Training starts these at zero, so in a trained network they hold nothing but learned structure.
_LEARNED_FROM_ZERO = (
    ("structure/iteration/attention", "output_weights"),
    ("structure/iteration", "transition_third_weights"),
)


def synthetic_params(shapes: Shapes, label: str) -> Params:
    """Seeded by `label`. No array is zero, so every layer shows in the output."""

    def draw(module: str, name: str, shape: tuple[int, ...]) -> np.ndarray:
        # RandomState's stream is frozen across NumPy releases.
        noise = np.random.RandomState(zlib.crc32(f"{label} {module} {name}".encode())).standard_normal(shape)
        spread = shape[-2] ** -0.5 if name.endswith("_weights") and len(shape) > 1 else _VECTOR_SPREAD
        if name.startswith("frame_update"):
            spread *= _STEP_SHARE
        return (name.endswith("_scale") + spread * noise).astype(np.float32)

    return {module: {name: draw(module, name, s) for name, s in arrays.items()} for module, arrays in shapes.items()}


def _largest_singular_value(matrix: np.ndarray) -> float:
    """By power iteration, from below. BLAS is avoided: its spinning threads take seconds on a busy node."""
    vector = np.ones(matrix.shape[1], matrix.dtype)
    for _ in range(30):
        vector = np.einsum("ij,i->j", matrix, np.einsum("ij,j->i", matrix, vector))
        size = np.sqrt(np.square(vector).sum())
        vector /= max(size, 1e-30)
    return float(np.sqrt(size))


def looks_untrained(params: Params) -> bool:
    """Whether matrices that are purely learned are indistinguishable from noise.

    The largest singular value of an m x n matrix of independent noise is its spread times (√m + √n), within a few
    per cent at these sizes. Any learned structure raises it.
    """
    for module, name in _LEARNED_FROM_ZERO:
        matrix = params[module][name]
        if _largest_singular_value(matrix) > 1.05 * matrix.std() * np.sqrt(matrix.shape).sum():
            return False
    return True
