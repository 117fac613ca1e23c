"""`parafold check`: the targets as they were read, before any work is spent on them."""

import json

from absl import flags as absl_flags

from parafold.cli.common import define_target_flags
from parafold.cli.screens import define_screen_flags, targets_from
from parafold.inputs.target_lists import describe_target
from parafold.memory import estimate_gpu_bytes
from parafold.presets import choose_family
from parafold.protein.target import Target

USAGE = "parafold check INPUT... [--json]"
_SHOWN_RESIDUES = 24
_SHOWN_CHAINS = 4


def define_flags(flags: absl_flags.FlagValues) -> None:
    define_target_flags(flags)
    del flags.output_dir
    define_screen_flags(flags)
    absl_flags.DEFINE_bool("json", False, "Print a JSON list, which every command takes as input.", flag_values=flags)


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    targets = targets_from(arguments, flags)
    if flags.json:
        sized = [
            describe_target(target) | {"length": target.length, "gpu_bytes": _gpu_bytes(target)} for target in targets
        ]
        print(json.dumps(sized, indent=2))
        return
    width = max(len("target"), *(len(target.name) for target in targets))
    print(f"{'target':<{width}}  chains  length  GPU memory  sequence")
    for target in targets:
        memory = f"{_gpu_bytes(target) / 2**30:.1f} GiB"
        print(f"{target.name:<{width}}  {len(target.chains):>6}  {target.length:>6}  {memory:>10}  {_preview(target)}")


def _gpu_bytes(target: Target) -> int:
    return estimate_gpu_bytes(target.length, family=choose_family("auto", len(target.chains)))


def _preview(target: Target) -> str:
    half = _SHOWN_RESIDUES // 2
    chains = [
        c if len(c) <= _SHOWN_RESIDUES + 3 else f"{c[:half]}...{c[-half:]}" for c in target.chains[:_SHOWN_CHAINS]
    ]
    more = len(target.chains) - len(chains)
    return ":".join(chains) + (f" and {more} more" if more else "") + (" (own MSA)" if target.alignment_path else "")
