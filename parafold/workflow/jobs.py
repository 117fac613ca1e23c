"""A job as the plan hands it to a node: a JSON file, so that no name or path of a user's enters a shell command."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from parafold.artifacts.files import read_json, write_json
from parafold.errors import ArtifactError

Stage = Literal["search", "features", "predict", "relax"]

RUNS = ".snakemake/parafold"  # a folder per run, for its job files and the markers that are the rules' outputs
SCHEMA_VERSION = 1
MAX_TRIES = 3  # a further attempt only records what failed, which lets the jobs that wait for this one start


@dataclass(frozen=True)
class Item:
    """A target, or in a search job a chain."""

    name: str
    target: dict[str, Any] | None = None  # search, features: as the input reader takes it
    features_path: str = ""  # predict
    features_key: str = ""  # what the features must answer; empty when the user brought them
    searches: list[str] = field(default_factory=list)  # features: the names of its chains in their search jobs
    old_output: str | None = None  # fingerprint of the stage's output when the run was planned


@dataclass(frozen=True)
class Request:
    """What a job asks of the scheduler."""

    mem_mb: int
    minutes: int


@dataclass(frozen=True)
class Job:
    stage: Stage
    run: str
    number: int
    items: list[Item]
    serves: list[str]  # the targets that wait for it
    needs: list[str]  # markers of the jobs that it waits for
    threads: int  # on a cluster
    request: Request  # at the first attempt
    limit: Request
    output_dir: str
    arguments: list[str]  # for the CLI
    image: str = ""
    weights: str = ""
    gpus: list[str] = field(default_factory=list)  # on one machine, the devices that its jobs share out
    retries: int = 0

    @property
    def marker(self) -> str:
        return marker_pattern(self.stage).format(run=self.run, number=self.number)

    @property
    def path(self) -> Path:
        return Path(self.marker).with_suffix(".json")

    @property
    def log_path(self) -> Path:
        return Path(self.output_dir, "_workflow", "logs", self.run, f"{self.stage}-{self.number}.log")


def marker_pattern(stage: Stage) -> str:
    return f"{RUNS}/{{run}}/{stage}-{{number}}.done"


def write_job(job: Job) -> None:
    write_json(job.path, {"schema_version": SCHEMA_VERSION, **asdict(job)})


def read_job(marker: str) -> Job:
    path = Path(marker).with_suffix(".json")
    stored = read_json(path)
    if stored.pop("schema_version", None) != SCHEMA_VERSION:
        raise ArtifactError(f"{path} was written by another version of parafold. Start the workflow again.")
    requests = {name: Request(**stored[name]) for name in ("request", "limit")}
    return Job(**stored | requests | {"items": [Item(**item) for item in stored["items"]]})
