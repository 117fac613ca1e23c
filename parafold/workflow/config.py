"""The workflow's config: the flags of `parafold workflow` by name, plus `input`."""

import datetime
import difflib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jsonschema
import yaml
from absl import flags as absl_flags

from parafold.cli.main import command_flags
from parafold.cli.screens import SCREEN_FLAGS
from parafold.errors import UsageError

EXAMPLE = Path(__file__).parent.parent / "example"
DEFAULT_OUTPUT_DIR = "results"
_SET_PER_JOB = ("output_dir", "cpus", "weights", "weights_url", *SCREEN_FLAGS)
_SCALARS = ["string", "number", "boolean"]


@dataclass(frozen=True)
class Config:
    inputs: list[str]
    flags: absl_flags.FlagValues  # parsed, those of `parafold workflow`

    @property
    def output_dir(self) -> Path:
        return Path(self.flags.output_dir)

    @property
    def relaxes(self) -> bool:
        return self.flags.models_to_relax != "none"

    def image(self, stage: str) -> str:
        """The container image in which a stage runs; empty for the workflow's own environment."""
        path = self.flags.gpu_image if stage == "predict" else self.flags.cpu_image
        return str(Path(path).expanduser()) if path else ""

    def arguments(self, command: str) -> list[str]:
        """The settings that differ from their defaults and that `parafold COMMAND` takes, as its flags."""
        names = sorted(set(command_flags(command)).intersection(self.flags).difference(_SET_PER_JOB))
        if command == "predict":  # it could relax too, but would hold the GPU meanwhile
            names = sorted(set(names).difference(command_flags("relax")))
        changed = [self.flags[name] for name in names if self.flags[name].value != self.flags[name].default]
        return [flag.serialize() for flag in changed]


def config_schema() -> dict[str, Any]:
    """A JSON schema built from the flags, so that the two cannot drift apart. The flags themselves check values."""
    flags = command_flags("workflow")
    one_or_many = {"type": [*_SCALARS, "array"], "items": {"type": _SCALARS}}
    properties = {
        name: one_or_many if isinstance(flags[name].parser, absl_flags.BaseListParser) else {"type": _SCALARS}
        for name in flags
    }
    return {"type": "object", "properties": {"input": one_or_many, **properties}, "additionalProperties": False}


def read_config(given: Mapping[str, Any]) -> Config:
    """Check Snakemake's `config`. A key set to null is unset; with nothing to predict, the example is run."""
    values = {key: _as_typed_in_a_shell(value) for key, value in given.items()}
    _check_keys_and_types(values)
    if "input" in values and values["input"] in (None, "", []) and not values.get("protein_lists"):
        raise UsageError("The config key 'input' is empty. Name a file or folder, or leave it out to run the example.")
    values = {key: value for key, value in values.items() if value is not None}
    if "input" not in values and "protein_lists" not in values:
        values = _example_settings(values) | values
    flags = command_flags("workflow")
    for key, value in ({"output_dir": DEFAULT_OUTPUT_DIR} | values).items():
        if key != "input":
            _set_flag(flags[key], value)
    try:
        flags.validate_all_flags()
    except absl_flags.Error as error:
        raise UsageError(f"In the config: {error}.") from error
    flags.mark_as_parsed()
    return Config(_input_paths(values.get("input", [])), flags)


def _as_typed_in_a_shell(value: Any) -> Any:
    """YAML makes dates of what a flag takes as text, and leaves `~` as it is."""
    if isinstance(value, list):
        return [_as_typed_in_a_shell(item) for item in value]
    if isinstance(value, str) and value.startswith("~/"):
        return str(Path(value).expanduser())
    return str(value) if isinstance(value, datetime.date) else value


def _check_keys_and_types(values: dict[str, Any]) -> None:
    schema = config_schema()
    for key, value in values.items():
        if key not in schema["properties"]:
            close = difflib.get_close_matches(str(key).replace("-", "_"), schema["properties"], n=1)
            hint = f"Did you mean {close[0]!r}?" if close else "`parafold workflow --help` lists the keys."
            raise UsageError(f"Unknown config key {key!r}. {hint}")
        if value is not None and not jsonschema.Draft202012Validator(schema).is_valid({key: value}):
            expected = "a value or a list of values" if "items" in schema["properties"][key] else "a single value"
            raise UsageError(f"The config key {key!r} takes {expected}, not {value!r}.")


def _example_settings(values: dict[str, Any]) -> dict[str, Any]:
    """The example's input and database. Its shortcuts go with its weights, and are left out with the user's own."""
    settings = yaml.safe_load((EXAMPLE / "settings.yaml").read_text())
    paths = {"input": str(EXAMPLE / "targets.fasta"), "data_dir": str(EXAMPLE / "databases")}
    return paths | (settings if values.get("weights", settings["weights"]) == settings["weights"] else {})


def _set_flag(flag: absl_flags.Flag, value: Any) -> None:
    try:
        flag.parse([str(item) for item in value] if isinstance(value, list) else str(value))
    except absl_flags.Error as error:
        cause = str(error).split(": ", 1)[-1].rstrip(".")
        raise UsageError(f"The config key {flag.name!r} cannot be {value!r}: {cause}.") from error


def _input_paths(value: Any) -> list[str]:
    """A list of paths, one path, or several with commas between them."""
    if isinstance(value, list):
        return [str(item) for item in value]
    return [str(value)] if os.path.lexists(str(value)) else str(value).split(",")
