"""The generic profile's three commands for PBS, LSF and SGE: `submit JOBSCRIPT`, `status ID` and `cancel ID...`."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from parafold.errors import ParafoldError, UsageError

_PROPERTIES = "# properties = "  # Snakemake's line in a job script


@dataclass(frozen=True)
class Needs:
    name: str
    threads: int
    mem_mb: int
    minutes: int
    gpus: int
    gpu_type: str
    queue: str
    account: str
    log: str

    @property
    def clock(self) -> str:
        return f"{self.minutes // 60:02}:{self.minutes % 60:02}:00"


def _optional(flag: str, value: str) -> list[str]:
    return [flag, value] if value else []


def _pbs(needs: Needs) -> list[str]:
    chunk = f"select=1:ncpus={needs.threads}:mem={needs.mem_mb}mb"
    chunk += f":ngpus={needs.gpus}" if needs.gpus else ""
    chunk += f":gpu_type={needs.gpu_type}" if needs.gpu_type else ""
    command = ["qsub", "-V", "-N", needs.name, "-j", "oe", "-o", needs.log]
    command += ["-l", chunk, "-l", f"walltime={needs.clock}"]
    return command + _optional("-q", needs.queue) + _optional("-A", needs.account)


def _lsf(needs: Needs) -> list[str]:
    gpus = f"num={needs.gpus}" + (f":gmodel={needs.gpu_type}" if needs.gpu_type else "") if needs.gpus else ""
    command = ["bsub", "-J", needs.name, "-o", needs.log, "-n", str(needs.threads), "-W", str(needs.minutes)]
    command += ["-M", f"{needs.mem_mb}MB", "-R", f"span[hosts=1] rusage[mem={needs.mem_mb}MB]"]
    return command + _optional("-gpu", gpus) + _optional("-q", needs.queue) + _optional("-P", needs.account)


def _sge(needs: Needs) -> list[str]:
    # Memory is per slot. mem_free, unlike h_vmem, puts no limit on the address space, of which CUDA maps a lot.
    limits = f"h_rt={needs.clock},mem_free={-(-needs.mem_mb // needs.threads)}M"
    limits += f",gpu={needs.gpus}" if needs.gpus else ""
    limits += f",gpu_type={needs.gpu_type}" if needs.gpu_type else ""
    command = ["qsub", "-terse", "-V", "-cwd", "-S", "/bin/sh", "-N", needs.name, "-j", "y", "-o", needs.log]
    command += ["-l", limits, "-pe", os.environ.get("PARAFOLD_SGE_PE", "smp"), str(needs.threads)]
    return command + _optional("-q", needs.queue) + _optional("-A", needs.account)


@dataclass(frozen=True)
class Scheduler:
    own_program: str  # that only this scheduler has
    submit: Callable[[Needs], list[str]]
    job_id: str  # pattern, in what `submit` prints
    query: tuple[str, ...]
    ended: str  # patterns, in what `query` prints
    stuck: str
    cancel: str


SCHEDULERS = {
    "lsf": Scheduler(
        "bsub",
        _lsf,
        r"Job <(\d+)>",
        ("bjobs", "-noheader", "-o", "stat"),
        r"^(DONE|EXIT)\b|is not found",
        r"^ZOMBI",
        "bkill",
    ),
    "sge": Scheduler("qconf", _sge, r"^(\d+)$", ("qstat", "-j"), r"do not exist", r"^error reason", "qdel"),
    "pbs": Scheduler(
        "pbsnodes",
        _pbs,
        r"^(\d\S*)$",
        ("qstat", "-f"),
        r"Unknown Job Id|Job has finished|job_state = [CF]",
        r"too many failed attempts",
        "qdel",
    ),
}


def find_scheduler() -> Scheduler:
    named = os.environ.get("PARAFOLD_SCHEDULER", "").lower()
    for name, scheduler in SCHEDULERS.items():
        if name == named or (not named and shutil.which(scheduler.own_program)):
            return scheduler
    raise UsageError(f"Found no scheduler. Set PARAFOLD_SCHEDULER to one of {', '.join(SCHEDULERS)}.")


def submit(scheduler: Scheduler, jobscript: str) -> str:
    script = Path(jobscript).read_text()
    needs, extra = _read_needs(script)
    Path(needs.log).parent.mkdir(parents=True, exist_ok=True)
    status, output = _run([*scheduler.submit(needs), *extra], script)
    if status or not (job_id := re.search(scheduler.job_id, output, re.MULTILINE)):
        raise ParafoldError(f"The scheduler did not take the job: {output.strip()}")
    return job_id[1]


def status(scheduler: Scheduler, job_id: str) -> str:
    """An ended job counts as a success, and Snakemake then judges it by its marker: no accounting is needed.

    A scheduler that does not answer leaves the job running.
    """
    _, output = _run([*scheduler.query, job_id])
    if re.search(scheduler.stuck, output, re.MULTILINE):
        _run([scheduler.cancel, job_id])
        return "failed"
    return "success" if re.search(scheduler.ended, output, re.MULTILINE) else "running"


def _read_needs(script: str) -> tuple[Needs, list[str]]:
    """What the job asks for, and the site's own arguments from the resource `submit_extra`."""
    line = next(line for line in script.splitlines() if line.startswith(_PROPERTIES))
    properties = json.loads(line.removeprefix(_PROPERTIES))
    resources, wildcards = properties["resources"], properties["wildcards"]
    name = f"{properties['rule']}-{wildcards['number']}"
    needs = Needs(
        name=name,
        threads=properties["threads"],
        mem_mb=resources["mem_mb"],
        minutes=resources["runtime"],
        gpus=resources.get("gpu", 0),
        gpu_type=resources.get("gpu_model", ""),
        queue=resources.get("slurm_partition", ""),
        account=resources.get("slurm_account", ""),
        log=f".snakemake/cluster_logs/{wildcards['run']}-{name}.log",
    )
    return needs, shlex.split(resources.get("submit_extra", ""))


def _run(command: list[str], script: str = "") -> tuple[int, str]:
    try:
        done = subprocess.run(
            command, input=script, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        )
    except OSError as error:
        raise ParafoldError(f"Cannot run {command[0]}: {error.strerror}.") from error
    return done.returncode, done.stdout


def main(action: str, *arguments: str) -> int:
    try:
        scheduler = find_scheduler()
        if action == "cancel":
            _run([scheduler.cancel, *arguments])
        else:
            print({"submit": submit, "status": status}[action](scheduler, *arguments))
    except ParafoldError as error:
        print(f"parafold: error: {error}", file=sys.stderr)
        return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
