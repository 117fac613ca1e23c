"""The gate: chooses the device, checks and repairs its toolchain, and proves it with a computation.

The computation is the judge. The version checks explain a failure, and are only warnings where it succeeds.
"""

import logging
import os
import sys
from dataclasses import replace
from pathlib import Path

from parafold.errors import HardwareError, UsageError
from parafold.hardware.compatibility import Machine
from parafold.hardware.devices import Choice, choose_device
from parafold.hardware.diagnosis import blames_assembler, cause_of, diagnose
from parafold.hardware.memo import Findings, memo_path, recall, remember
from parafold.hardware.packages import installed_packages
from parafold.hardware.proof import Proof, run_probe
from parafold.hardware.report import Check, Gpu, Hardware, Platform, Report, describe_failures, dotted
from parafold.hardware.toolkit import Toolkit, check_libdevice, choose_toolkit

log = logging.getLogger(__name__)

DEVICES = ("auto", "gpu", "cpu")
_GIBIBYTE = 2**30
_LEAST_FREE_BYTES = _GIBIBYTE  # CUDA's context and libraries alone take about half of this
_SHARED_BELOW = 0.75  # share of the card that is free


def pass_gate(device: str) -> Hardware:
    """Return the hardware to predict on, or raise HardwareError. Call it before JAX is imported."""
    report = inspect_hardware(device)
    hardware = report.hardware
    for check in report.checks:
        if check.is_warning:
            log.warning("%s: %s. %s", check.name, check.detail, check.remedy)
    raise_if_failed(report)
    if hardware.repairs and "jax" in sys.modules:
        log.warning("JAX was imported before the hardware check, so the repair reaches only new processes.")
    os.environ.update(report.environment)
    details = {check.name: check.detail for check in report.checks}
    if hardware.platform == "gpu":
        log.info("Using the GPU: %s, %s.", details["gpu"], details["memory"])
    else:
        log.log(logging.INFO if device == "cpu" else logging.WARNING, "Using the CPU: %s.", details["gpu"])
    return hardware


def raise_if_failed(report: Report) -> None:
    if failures := describe_failures(report.checks):
        if report.hardware.platform == "cpu":
            raise HardwareError(f"JAX cannot compute on this CPU.\n{failures}")
        raise HardwareError(f"The GPU cannot be used.\n{failures}\nTo use the CPU, far more slowly, give --device cpu.")


def inspect_hardware(device: str, use_cache: bool = True) -> Report:
    """Every check's verdict. Changes nothing in this process."""
    if device not in DEVICES:
        raise UsageError(f"--device must be one of {', '.join(DEVICES)}, not {device!r}.")
    choice = choose_device(device)
    machine = Machine(choice.gpus[0] if choice.gpus else Gpu(""), choice.driver, installed_packages())
    live_checks = [choice.check, _check_memory(machine.gpu)] if choice.platform == "gpu" else [choice.check]
    path = memo_path(choice.platform, machine)
    recalled = recall(path) if use_cache and all(check.ok for check in live_checks) else None
    findings = recalled or (_examine_gpu(machine) if choice.platform == "gpu" else _examine_cpu(machine))
    if not recalled:
        remember(path, findings)
    if all(check.ok for check in findings.checks):
        checks = (*(check.as_warning() for check in live_checks), *findings.checks)
    elif not choice.check.ok:  # without a card, what else failed is an echo
        checks = (choice.check,)
    else:
        checks = (*live_checks, *findings.checks)
    hardware = Hardware(choice.platform, _as_probed(choice, findings), findings.versions, findings.repairs)
    return Report(hardware, checks, _platform_settings(choice.platform) | findings.environment, recalled is not None)


def _platform_settings(platform: Platform) -> dict[str, str]:
    """With its platforms named, JAX leaves a GPU alone when the CPU is chosen, and raises rather than fall back."""
    settings = {"JAX_PLATFORMS": "cuda,cpu" if platform == "gpu" else "cpu"}
    if os.environ.get("JAX_PLATFORM_NAME"):
        settings["JAX_PLATFORM_NAME"] = ""
    return settings


def _check_memory(gpu: Gpu) -> Check:
    if not gpu.total_bytes:
        return Check("memory", True, "free memory unknown")
    detail = f"{gpu.free_bytes / _GIBIBYTE:.1f} of {gpu.total_bytes / _GIBIBYTE:.1f} GiB free"
    if gpu.free_bytes >= _SHARED_BELOW * gpu.total_bytes:
        return Check("memory", True, detail)
    remedy = "Other programs hold the rest, and nvidia-smi lists them. Wait for them, or use another GPU."
    return Check("memory", gpu.free_bytes >= _LEAST_FREE_BYTES, f"only {detail}", remedy)


def _as_probed(choice: Choice, findings: Findings) -> tuple[Gpu, ...]:
    """What JAX says of the card that it computed on outranks nvidia-smi."""
    if not findings.gpu_name:
        return choice.gpus
    first, *others = choice.gpus or [Gpu("")]
    return (replace(first, name=findings.gpu_name, compute_capability=findings.capability), *others)


def _examine_cpu(machine: Machine) -> Findings:
    proof = run_probe("cpu", _platform_settings("cpu"))
    return Findings(tuple(_proof_checks(proof, machine, "cpu")), proof.versions, {}, (), "", (0, 0))


def _examine_gpu(machine: Machine) -> Findings:
    toolkit, proof = _probe_with_each_assembler(machine)
    if any(proof.capability):
        machine = replace(machine, gpu=replace(machine.gpu, compute_capability=proof.capability))
    version_checks = [
        machine.check_capability(),
        machine.check_driver(),
        machine.check_plugin(),
        machine.check_runtime(proof.versions.get("cuda_runtime", "")),
        machine.check_cudnn(proof.versions.get("cudnn", "")),
        toolkit.check,
        check_libdevice(machine, toolkit),
    ]
    proof_checks = _proof_checks(proof, machine, "gpu")
    if not proof.failed_step:
        version_checks = [check.as_warning() for check in version_checks]
    elif mismatch := next((check for check in version_checks if not check.ok), None):
        proof_checks[-1] = replace(proof_checks[-1], remedy=mismatch.remedy)  # the cause is known: mend that first
    versions = proof.versions | {
        "driver": machine.driver,
        "ptxas": dotted(toolkit.assembler.version) if toolkit.assembler else "",
        **{name: version for name, version in machine.packages.versions.items() if name.endswith("-plugin")},
    }
    return Findings(
        checks=(*version_checks, *proof_checks),
        versions={name: version for name, version in versions.items() if version},
        environment=toolkit.environment,
        repairs=toolkit.repairs,
        gpu_name=proof.name,
        capability=proof.capability,
    )


def _probe_with_each_assembler(machine: Machine) -> tuple[Toolkit, Proof]:
    """A ptxas can pass its trial and still fail on XLA's code. Then the next one is tried."""
    failed_in_use: dict[Path, str] = {}
    toolkit = choose_toolkit(machine, failed_in_use)
    while True:
        proof = run_probe("gpu", _platform_settings("gpu") | toolkit.environment)
        if not (proof.failed_step and toolkit.assembler and blames_assembler(proof)):
            return toolkit, proof
        failed_in_use[toolkit.assembler.path] = f"fails under XLA: {cause_of(proof)}"
        toolkit = choose_toolkit(machine, failed_in_use)
        if not toolkit.assembler:
            return toolkit, proof


def _proof_checks(proof: Proof, machine: Machine, platform: Platform) -> list[Check]:
    details = dict(proof.passed)
    if "jax" in details:
        details["jax"] = f"jax {proof.versions['jax']} and jaxlib {proof.versions['jaxlib']} on {details['jax']}"
    checks = [Check(step, True, detail) for step, detail in details.items()]
    return [*checks, diagnose(proof, machine, platform)] if proof.failed_step else checks
