"""Length buckets and GPU memory estimates. Free of JAX, so that a workflow can plan with them."""

from parafold.presets import Family, Sizes

GIB = 1 << 30
MIN_WORKSPACE_BYTES = 1 << 26
MAX_WORKSPACE_BYTES = 1 << 29

# How many pair and MSA representations are alive during a triangle step, and during MSA attention, by XLA's own count.
_PEAKS = ((4.3, 1), (1.3, 4))
_MONOMER_TEMPLATES = 2  # pair representations; they are embedded once and kept for every pass
_UNFUSED_FACTOR = 2.4  # XLA also stores what the CUDA kernels keep in registers
_WORKSPACE_COPIES = 2
_PARAMETER_BYTES = 400 << 20


def bucket_length(length: int, platform: str = "gpu") -> int:
    """The length that a target is padded to. Targets in one bucket share their compilation."""
    step = 16 if platform == "cpu" else 32 if length <= 512 else 64
    return -(-length // step) * step


def estimate_gpu_bytes(
    length: int,
    *,
    cluster_rows: int = 512,
    extra_rows: int = 5120,
    bytes_per_number: int = 2,
    fused: bool = True,
    workspace_bytes: int = MIN_WORKSPACE_BYTES,
    sizes: Sizes = Sizes(),  # noqa: B008
    family: Family | None = None,
) -> int:
    """The most memory that so many residues take. By default: either family, a full MSA, bfloat16, CUDA kernels."""
    padded = bucket_length(length)
    pair = padded * padded * sizes.pair
    msa = padded * max(cluster_rows * sizes.msa, extra_rows * sizes.extra_msa)
    activations = int(max(pairs * pair + msas * msa for pairs, msas in _PEAKS)) * bytes_per_number
    kept = 0 if family == "multimer" else _MONOMER_TEMPLATES * pair * bytes_per_number
    working = int(activations * (1 if fused else _UNFUSED_FACTOR)) + _WORKSPACE_COPIES * workspace_bytes
    return _PARAMETER_BYTES + kept + working
