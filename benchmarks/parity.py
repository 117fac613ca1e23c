"""Compare predictions with DeepMind's code on the reference cases, and print one JSON line per case.

    python benchmarks/parity.py REFERENCE_DIR [--device cpu] [--precision fp32] [--kernels auto] [--cases NAME ...]

REFERENCE_DIR holds `cases/` and `make_weights.py`, which writes the seeded test weights.
"""

import argparse
import csv
import json
import runpy
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from parafold.artifacts.alphafold_pickle import read_alphafold_features
from parafold.hardware.gate import pass_gate
from parafold.inference.jobs import Settings, plan_work
from parafold.inference.prediction import Prediction
from parafold.presets import Checkpoint, Sizes
from parafold.weights.adapter import Shapes, adapt
from parafold.weights.sources import UNTRAINED_NOTICE, Weights


@dataclass(frozen=True)
class ReferenceWeights:
    """The reference's test weights in the official layout, made in memory."""

    reference: Path
    seed: int
    name: str = "reference test weights"
    sizes: Sizes = Sizes()  # noqa: RUF009

    def official_arrays(self, model: str) -> dict[str, np.ndarray]:
        return runpy.run_path(str(self.reference / "make_weights.py"))["make_weights"](model, self.seed)

    def fit(self, checkpoint: Checkpoint) -> Checkpoint:
        return checkpoint

    def checksum(self, checkpoint: Checkpoint) -> str:
        return f"seed {self.seed}"

    def load(self, checkpoint: Checkpoint, shapes: Shapes) -> Weights:
        return Weights(adapt(self.official_arrays(checkpoint.name), checkpoint, shapes), UNTRAINED_NOTICE)


@dataclass(frozen=True)
class Deviation:
    """From the official result. All but the RMSD are the largest absolute difference; None where there is no head."""

    rmsd: float  # Å, over all atoms, without superposition
    plddt: float
    ranking_confidence: float
    pae: float | None
    ptm: float | None
    iptm: float | None


def read_runs(reference: Path) -> list[dict[str, str]]:
    with (reference / "cases" / "runs.tsv").open() as table:
        return list(csv.DictReader(table, delimiter="\t"))


def predict_run(reference: Path, run: dict[str, str], device: str, precision: str, kernels: str) -> Prediction:
    """The product's own path from features to a prediction, padding included, short of writing files."""
    hardware = pass_gate(device)
    from parafold.inference.predictor import Predictor
    from parafold.inference.session import Session

    clusters, extra = map(int, run["max_msa"].split(":"))
    settings = Settings(
        ReferenceWeights(reference, int(run["weights_seed"])),
        model_names=(run["model"],),
        num_recycles=int(run["recycles"]),
        max_msa=(clusters, extra),
        msa_sampling="first",
        precision=precision,
        kernels=kernels,
    )
    folder = reference / "cases" / run["case"]
    features = read_alphafold_features(folder / "features.pkl.xz")
    (job,) = plan_work(folder, features, settings).jobs
    with (
        closing(Session(settings, hardware)) as session,
        closing(Predictor(session, session.devices()[0])) as predictor,
    ):
        subject = predictor.pad(run["case"], features)
        predictor.prepare(subject, job)
        return predictor.predict(subject, job)


def deviation(reference: Path, run: dict[str, str], prediction: Prediction) -> Deviation:
    expected = np.load(reference / "cases" / run["case"] / f"expected_{run['model']}.npz")

    def largest(name: str, value: np.ndarray | float | None) -> float | None:
        return float(np.abs(expected[name] - value).max()) if name in expected else None

    squares = np.square(prediction.positions - expected["atom37"]).sum(-1)[expected["atom37_mask"]]
    return Deviation(
        rmsd=float(np.sqrt(squares.mean())),
        plddt=largest("plddt", prediction.plddt),
        ranking_confidence=largest("ranking_confidence", prediction.ranking_confidence),
        pae=largest("pae", prediction.aligned_error),
        ptm=largest("ptm", prediction.ptm),
        iptm=largest("iptm", prediction.iptm),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--kernels", default="auto")
    parser.add_argument("--cases", nargs="+")
    options = parser.parse_args()
    for run in read_runs(options.reference):
        if options.cases is None or run["case"] in options.cases:
            prediction = predict_run(options.reference, run, options.device, options.precision, options.kernels)
            figures = asdict(deviation(options.reference, run, prediction))
            row = {"case": run["case"], "model": run["model"], "precision": options.precision}
            row |= {"kernels": sorted(set(prediction.record["kernels"]["backends"].values()))}
            row |= {name: float(f"{value:.2g}") for name, value in figures.items() if value is not None}
            print(json.dumps(row | {"seconds": round(prediction.seconds, 1)}), flush=True)


if __name__ == "__main__":
    main()
