"""Length buckets and GPU memory estimates. Free of JAX, so that a workflow can plan with them."""

from parafold.presets import Sizes

GIB = 1 << 30
MIN_WORKSPACE_BYTES = 1 << 26
MAX_WORKSPACE_BYTES = 1 << 30

# How many arrays of each kind are alive at the peak, in units of one pair or MSA representation.
_PAIR_COPIES, _MSA_COPIES, _WORKSPACE_COPIES = 8, 7, 2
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
    workspace_bytes: int = MIN_WORKSPACE_BYTES,
    sizes: Sizes = Sizes(),  # noqa: B008
) -> int:
    """The most memory that predicting so many residues takes. By default: a full MSA, bfloat16, small chunks."""
    padded = bucket_length(length)
    pair = padded * padded * sizes.pair
    msa = padded * max(cluster_rows * sizes.msa, extra_rows * sizes.extra_msa)
    activations = (_PAIR_COPIES * pair + _MSA_COPIES * msa) * bytes_per_number
    return _PARAMETER_BYTES + activations + _WORKSPACE_COPIES * workspace_bytes
