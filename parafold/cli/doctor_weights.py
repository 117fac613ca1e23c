"""The doctor's check of the weights. It opens each checkpoint's index and reads no parameters."""

import zipfile
from pathlib import Path

from parafold.cli.download import weights_cache
from parafold.errors import WeightsError
from parafold.hardware.report import Check
from parafold.presets import CHECKPOINTS
from parafold.weights.download import downloaded_from
from parafold.weights.sources import STARTER_NAME, SYNTHETIC, open_weights

_DOWNLOAD = "parafold download weights"


def check_weights(choice: str | None) -> Check:
    """`choice` is the value of `--weights`."""
    if not choice:
        if downloaded_from(weights_cache()):
            return _check_folder(weights_cache(), f"Delete {weights_cache()}, and run: {_DOWNLOAD}")
        detail = f"not yet in {weights_cache()}, so the first prediction without --weights downloads 5.3 GB"
        return Check("weights", True, detail, f"On a machine with a network, run: {_DOWNLOAD}")
    if choice == SYNTHETIC:
        return Check("weights", True, "synthetic: untrained, and the structures mean nothing")
    if choice == STARTER_NAME or Path(choice).is_file():
        try:
            name = open_weights(choice).name
        except WeightsError as error:
            return Check("weights", False, str(error), "Name a folder that holds params/.")
        return Check("weights", True, f"{name}: not AlphaFold's, and folds only from a template")
    return _check_folder(Path(choice), f"Name a folder that holds params/, or leave out --weights and run: {_DOWNLOAD}")


def _check_folder(folder: Path, remedy: str) -> Check:
    missing = []
    for model in CHECKPOINTS:
        name = f"params_{model}.npz"
        try:
            path = next((path for path in (folder / "params" / name, folder / name) if path.is_file()), None)
            if path:
                zipfile.ZipFile(path).close()
            else:
                missing.append(model)
        except OSError as error:
            return Check("weights", False, f"cannot read {error.filename}: {error.strerror}", "Ask for read access.")
        except zipfile.BadZipFile:
            return Check("weights", False, f"{path} is cut short or is not a parameter file", remedy)
    detail = f"{len(CHECKPOINTS) - len(missing)} of {len(CHECKPOINTS)} checkpoints in {folder}"
    if len(missing) == len(CHECKPOINTS):
        return Check("weights", False, detail, remedy)
    if missing:
        return Check("weights", True, f"{detail}; missing: {', '.join(missing)}", "Choose models with --model_names.")
    return Check("weights", True, detail)
