import pytest

from parafold.inference.padding import choose_sampling
from parafold.memory import GIB, MAX_WORKSPACE_BYTES, bucket_length, estimate_gpu_bytes
from parafold.presets import CHECKPOINTS


@pytest.mark.parametrize("checkpoint", CHECKPOINTS.values(), ids=CHECKPOINTS)
def test_depth_buckets_drop_no_row_that_the_checkpoint_would_use(checkpoint):
    for depth in range(1, 6000):
        sampling = choose_sampling(checkpoint, depth, random=True)
        clusters = min(depth, checkpoint.cluster_rows)
        assert min(depth, sampling.cluster_rows) == clusters
        assert min(depth - clusters, sampling.extra_rows) == min(depth - clusters, checkpoint.max_extra)
    assert choose_sampling(checkpoint, 1, random=True).cluster_rows <= 16


def test_monomer_checkpoints_share_the_evoformers_shape_at_full_depth():
    rows = [choose_sampling(CHECKPOINTS[f"model_{n}_ptm"], 9000, random=True).cluster_rows for n in range(1, 6)]
    assert rows == [508, 508, 512, 512, 512]  # the first two add four template rows


def test_length_buckets_waste_little_and_estimates_grow():
    assert all(0 <= bucket_length(length) - length < max(32, length / 8) for length in range(1, 6000))
    estimates = [estimate_gpu_bytes(length) for length in range(64, 6000, 64)]
    assert estimates == sorted(set(estimates))


@pytest.mark.parametrize(
    ("family", "length", "peak_gib"),  # as in docs/performance.md
    [("monomer", 256, 0.91), ("monomer", 512, 1.72), ("multimer", 512, 1.10), ("multimer", 8000, 64.9)],
)
def test_estimates_cover_the_measured_peaks_and_leave_them_on_an_80_gb_card(family, length, peak_gib):
    extra_rows = CHECKPOINTS["model_1_ptm" if family == "monomer" else "model_1_multimer_v3"].max_extra
    estimate = estimate_gpu_bytes(length, family=family, extra_rows=extra_rows, workspace_bytes=MAX_WORKSPACE_BYTES)
    assert peak_gib < estimate / GIB < 1.1 * peak_gib + 1.4  # the allowance for parameters and chunks
