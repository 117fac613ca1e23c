"""A client of ColabFold's MSA server: submit, poll, download."""

import http.client
import io
import json
import logging
import random
import tarfile
import threading
import time
import urllib.error
import urllib.request
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

import parafold
from parafold.errors import InputError, SearchError
from parafold.protein.a3m import FIRST_QUERY_NUMBER, parse_a3m
from parafold.protein.alignment import Alignment
from parafold.search.engine import Query, Resources

log = logging.getLogger(__name__)

_PAUSE_SECONDS = (5.0, 10.0)  # between requests, drawn at random, as the server asks of its clients
_PATIENCE_SECONDS = 6 * 3600
_TIMEOUT_SECONDS = 60.0
_NETWORK_ATTEMPTS = 5
_UNPAIRED_FILES = ("uniref.a3m", "bfd.mgnify30.metaeuk30.smag30.a3m")
_ONE_TICKET = threading.Lock()  # the server is a shared service, and asks for one job at a time


@dataclass(frozen=True)
class ServerSearch:
    """With `for_pairing` a query is a complex's chains, and the rows of its result span them all."""

    url: str
    for_pairing: bool = False

    @property
    def name(self) -> str:
        return "server_pairing" if self.for_pairing else "server"

    @property
    def queries_at_once(self) -> int:
        return 1 if self.for_pairing else 8

    @property
    def identity(self) -> dict[str, Any]:
        return {"engine": "server", "url": self.url, "mode": "pairgreedy" if self.for_pairing else "env"}

    def run(self, queries: Sequence[Query], resources: Resources) -> list[Alignment]:
        sequences = [sequence for query in queries for sequence in query]
        with _ONE_TICKET:
            log.info("Sending %d sequences to %s.", len(sequences), self.url)
            ticket = self._finished_ticket(sequences, resources)
            archive = self._request(f"result/download/{ticket}", resources)
        if not self.for_pairing:
            uniref, environmental = (self._unpack(archive, name, sequences) for name in _UNPAIRED_FILES)
            return [first + second for first, second in zip(uniref, environmental, strict=True)]
        chains = self._unpack(archive, "pair.a3m", sequences)
        if len(set(map(len, chains))) != 1:
            raise SearchError(f"The paired alignments from {self.url} differ in depth.")
        return [Alignment(chains[0].headers, tuple(map("".join, zip(*(chain.rows for chain in chains), strict=True))))]

    def _finished_ticket(self, sequences: list[str], resources: Resources) -> str:
        fasta = "".join(f">{number}\n{text}\n" for number, text in enumerate(sequences, FIRST_QUERY_NUMBER))
        form = urlencode({"q": fasta, "mode": self.identity["mode"]}).encode()
        submission = "ticket/pair" if self.for_pairing else "ticket/msa"
        deadline = time.monotonic() + _PATIENCE_SECONDS
        ticket = shown = None
        while True:
            reply = self._reply(f"ticket/{ticket}", resources) if ticket else self._reply(submission, resources, form)
            status = reply["status"]
            if status in ("PENDING", "RUNNING", "COMPLETE") and reply.get("id"):
                ticket = quote(str(reply["id"]), safe="")
            if status == "COMPLETE" and ticket:
                return ticket
            if status == "MAINTENANCE":
                raise SearchError(f"The MSA server {self.url} is down for maintenance. Run the same command later.")
            if status not in ("PENDING", "RUNNING", "RATELIMIT", "UNKNOWN"):
                raise SearchError(
                    f"The MSA server {self.url} answered {status}. It may be overloaded, or may not take these "
                    "sequences. Run the same command later."
                )
            if time.monotonic() > deadline:
                raise SearchError(f"The MSA server {self.url} still answers {status} after hours. Try again later.")
            if status != shown:
                log.info("The MSA server answers %s; waiting.", status)
                shown = status
            resources.pause(random.uniform(*_PAUSE_SECONDS))

    def _reply(self, path: str, resources: Resources, form: bytes | None = None) -> dict[str, Any]:
        body = self._request(path, resources, form)
        if reply := _status_reply(body):
            return reply
        raise SearchError(f"{self.url}/{path} did not answer as an MSA server does: {body[:80]!r}.")

    def _request(self, path: str, resources: Resources, form: bytes | None = None) -> bytes:
        request = urllib.request.Request(f"{self.url}/{path}", form, {"User-Agent": f"parafold/{parafold.__version__}"})
        for attempt in range(_NETWORK_ATTEMPTS):
            resources.pause(random.uniform(*_PAUSE_SECONDS) if attempt else 0)
            try:
                return _open(request)
            except (OSError, http.client.HTTPException) as error:
                cause = error.reason if type(error) is urllib.error.URLError else error
                if isinstance(error, urllib.error.HTTPError) and error.code < 500:
                    break
                log.warning("%s: %s.", request.full_url, cause)
        raise SearchError(f"Cannot get {request.full_url}: {cause}. Check --msa_server_url, the network and any proxy.")

    def _unpack(self, archive: bytes, name: str, sequences: list[str]) -> list[Alignment]:
        """A file has a block per query, each ended by a NUL and headed by the query's number."""
        try:
            with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
                members = (tar.extractfile(member) for member in tar if member.name.removeprefix("./") == name)
                text = next((file.read().decode(errors="replace") for file in members if file), "")
            blocks = [parse_a3m(enumerate(block.split("\n"), 1), name) for block in text.split("\0") if block.strip()]
        except (tarfile.TarError, EOFError, OSError, zlib.error, InputError) as error:
            raise SearchError(f"The result from {self.url} is damaged: {' '.join(str(error).split())}") from error
        by_query = {block.query: block for block in blocks}
        if missing := [sequence for sequence in sequences if sequence not in by_query]:
            raise SearchError(f"The result from {self.url} has no {name} for the sequence {missing[0][:20]}...")
        return [by_query[sequence] for sequence in sequences]


def _open(request: urllib.request.Request) -> bytes:
    """A refusal that carries a status, or that asks to slow down, is a reply like any other."""
    try:
        with urllib.request.build_opener().open(request, timeout=_TIMEOUT_SECONDS) as response:
            return response.read()
    except urllib.error.HTTPError as error:
        with error:
            body = error.read()
        if _status_reply(body):
            return body
        if error.code == http.HTTPStatus.TOO_MANY_REQUESTS:
            return b'{"status": "RATELIMIT"}'
        raise


def _status_reply(body: bytes) -> dict[str, Any] | None:
    try:
        reply = json.loads(body)
    except ValueError:
        return None
    return reply if isinstance(reply, dict) and isinstance(reply.get("status"), str) else None
