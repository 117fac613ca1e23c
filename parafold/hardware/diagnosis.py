"""Turns what a failed probe printed into its cause and a remedy."""

import re
from dataclasses import dataclass

from parafold.hardware.compatibility import Machine
from parafold.hardware.programs import TIME_LIMIT_VARIABLE, quote
from parafold.hardware.proof import Proof
from parafold.hardware.report import Check, Platform

_DOING = {
    "jax": "starting JAX",
    "prng": "making a PRNG key and drawing from it",
    "matmul": "a matrix product",
    "attention": "a small attention",
}


@dataclass(frozen=True)
class _Symptom:
    pattern: str
    remedy: str  # a command, {install} or {nvcc}, comes last, so that it can be copied


_ASSEMBLER = _Symptom(
    r"ptxas does not support|ptxas too old|ptxas (exited|fatal)|launch ptxas|failed to get PTX kernel|"
    r"No PTX compilation provider|suitable version of ptxas|nvlink (fatal|exited)|\bCUBIN\b|"
    r"CUDA_ERROR_(INVALID_IMAGE|NO_BINARY|INVALID_PTX|UNSUPPORTED_PTX)",
    "Take older CUDA toolkits out of PATH, CUDA_HOME and CUDA_ROOT, and run: {nvcc}",
)
# In order: a cause comes before what it is known to bring about. A full card also keeps cuDNN from starting.
_SYMPTOMS = (
    _Symptom(r"WrongNumbers", "Do not trust this device's results: report it to the administrator and use another."),
    _Symptom(r"Unknown flags? in XLA_FLAGS|parse .*XLA_FLAGS", "Correct the variable, or run: unset XLA_FLAGS"),
    _Symptom(r"No space left on device", "Make room in the temporary folder, or set TMPDIR to another."),
    _Symptom(
        r"OUT_OF_MEMORY|RESOURCE_EXHAUSTED|out of memory",
        "Wait for the programs that nvidia-smi lists, or use another GPU.",
    ),
    _Symptom(r"DEVICES?_UNAVAILABLE|busy or unavailable", "The GPU is in exclusive mode and taken: use another GPU."),
    _Symptom(r"ECC_UNCORRECTABLE|SYSTEM_NOT_READY", "Ask the administrator to check the card, or use another node."),
    _Symptom(
        r"SYSTEM_DRIVER_MISMATCH|COMPAT_NOT_SUPPORTED|STUB_LIBRARY",
        "Take CUDA's compat and stubs folders out of LD_LIBRARY_PATH. After a driver update, reboot the machine.",
    ),
    _Symptom(r"INSUFFICIENT_DRIVER|driver version is insufficient", "Update the NVIDIA driver, or run: {install}"),
    _Symptom(r"libdevice not found", "Set CUDA_HOME to a CUDA toolkit, or run: {install}"),
    _ASSEMBLER,
    _Symptom(
        r"CUDA_ERROR_(NO_DEVICE|UNKNOWN)|cuInit.* failed|Unable to load cuPTI|No visible GPU",
        "CUDA cannot reach the card. In a container, pass the GPU in (docker run --gpus all, apptainer exec --nv). "
        "Otherwise have the driver checked, and run: {install}",
    ),
    _Symptom(
        r"Unable to load cu|Outdated cu|Loaded runtime CuDNN|DNN library initialization failed|CU(DNN|BLAS)_STATUS|"
        r"undefined symbol|cannot open shared object",
        "Take other CUDA folders out of LD_LIBRARY_PATH, and run: {install}",
    ),
    _Symptom(r"SIGILL|AVX instructions", "This processor lacks instructions that jaxlib uses: use another machine."),
    _Symptom(r"SIGKILL", "The job probably ran out of host memory: ask for more."),
    _Symptom(
        r"did not finish", f"Use another node. On a very slow disk, allow more seconds with {TIME_LIMIT_VARIABLE}."
    ),
)
_LOG_PREFIX = re.compile(r"^.*\.(cc|h):\d+\] ")
_LOG_ERROR = re.compile(r"^[EF]\d{4} |: [EF] |^\w*(Error|Exception): ")


def blames_assembler(proof: Proof) -> bool:
    return _find_symptom(proof)[0] is _ASSEMBLER


def cause_of(proof: Proof) -> str:
    """The error, with the line of the log that explains it where the error itself does not."""
    line = _find_symptom(proof)[1]
    if not line or line in proof.error:
        logged = [] if line and "test process" not in line else list(filter(_LOG_ERROR.search, proof.log.splitlines()))
        line = logged[-1] if logged else ""
    error = quote(proof.error).removeprefix("WrongNumbers: ")
    return f"{error} ({quote(_LOG_PREFIX.sub('', line))})" if line else error


def diagnose(proof: Proof, machine: Machine, platform: Platform) -> Check:
    assert proof.failed_step is not None
    symptom = _find_symptom(proof)[0]
    install = machine.install_command if platform == "gpu" else machine.packages.install_command(None)
    remedy = symptom.remedy if symptom else "Install again in a new virtual environment, with: {install}"
    remedy = remedy.format(install=install, nvcc=machine.upgrade_command("cuda-nvcc"))
    return Check(proof.failed_step, False, f"{_DOING[proof.failed_step]} failed: {cause_of(proof)}", remedy)


def _find_symptom(proof: Proof) -> tuple[_Symptom | None, str]:
    lines = [*proof.error.splitlines(), *proof.log.splitlines()]
    for symptom in _SYMPTOMS:
        for line in lines:
            if re.search(symptom.pattern, line, re.IGNORECASE):
                return symptom, line
    return None, ""
