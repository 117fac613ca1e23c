"""`parafold doctor`: every check of the hardware gate, and of the weights, databases and search programs."""

import json
from dataclasses import asdict

from absl import flags as absl_flags

from parafold.cli.doctor_search import check_search
from parafold.cli.doctor_weights import check_weights
from parafold.cli.features import define_stage_flags, read_settings
from parafold.errors import SearchError, UsageError, WeightsError
from parafold.hardware.gate import DEVICES, inspect_hardware, raise_if_failed
from parafold.hardware.report import Check, Report, describe_failures

USAGE = "parafold doctor [--json] [--device auto|gpu|cpu] [--weights DIR] [--data_dir DIR] [--FLAG ...]"

_JSON_VERSION = 1


def define_flags(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_bool("json", False, "Print the report as JSON.", flag_values=flags)
    absl_flags.DEFINE_enum(
        "device", "auto", DEVICES, "What must work. auto is the GPU if one is present or allocated.", flag_values=flags
    )
    absl_flags.DEFINE_bool("recheck", False, "Run the test computation even if it passed before.", flag_values=flags)
    absl_flags.DEFINE_string("weights", None, "Folder of weights to check, in place of the cache.", flag_values=flags)
    define_stage_flags(flags)  # so that the databases are checked as `parafold features` would use them


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    if arguments:
        raise UsageError(f"doctor takes no argument, and got {arguments[0]!r}.\nusage: {USAGE}")
    settings = read_settings(flags)
    report = inspect_hardware(flags.device, use_cache=not flags.recheck)
    weights, search = check_weights(flags.weights), check_search(settings)
    checks = [*report.checks, weights, *search]
    print(_as_json(report, checks) if flags.json else _as_table(report, checks), flush=True)
    raise_if_failed(report)
    if failures := describe_failures([weights]):
        raise WeightsError(f"The weights cannot be used.\n{failures}")
    if failures := describe_failures(search):
        raise SearchError(f"The searches cannot run.\n{failures}")


def _as_json(report: Report, checks: list[Check]) -> str:
    content = {
        "version": _JSON_VERSION,
        "ok": all(check.ok for check in checks),
        "checks": [asdict(check) for check in checks],
        "cached": report.cached,
        **asdict(report.hardware),
    }
    return json.dumps(content, indent=2)


def _as_table(report: Report, checks: list[Check]) -> str:
    width = max(len(check.name) for check in checks)
    lines = []
    for check in checks:
        verdict = "FAIL" if not check.ok else "warn" if check.is_warning else "ok"
        lines.append(f"{verdict:<4}  {check.name:<{width}}  {check.detail}")
        if check.remedy:
            lines.append(f"{'':<4}  {'':<{width}}  {check.remedy}")
    if all(check.ok for check in checks):
        earlier = " The test computation passed earlier; --recheck repeats it." if report.cached else ""
        lines += ["", f"Predictions will run on the {report.hardware.platform.upper()}.{earlier}"]
    return "\n".join(lines)
