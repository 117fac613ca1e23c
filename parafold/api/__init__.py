"""The Python API: one call per stage. Each runs the command's own code, and writes the same files.

JAX is imported only once there is something to predict. Failures are the exceptions of `parafold.errors`.
"""

from parafold.api.options import FeatureOptions, PredictOptions, RelaxOptions
from parafold.api.predictions import Prediction, load_predictions
from parafold.api.stages import build_features, load_features, predict, read_targets, relax
from parafold.artifacts.features import Features
from parafold.protein.structure import Structure
from parafold.protein.target import Target

__all__ = [
    "FeatureOptions",
    "Features",
    "PredictOptions",
    "Prediction",
    "RelaxOptions",
    "Structure",
    "Target",
    "build_features",
    "load_features",
    "load_predictions",
    "predict",
    "read_targets",
    "relax",
]
