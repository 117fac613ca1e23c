"""The client of ColabFold's MSA server, against a mock on loopback."""

import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest

from parafold.errors import SearchError
from parafold.protein.alphabet import decode
from parafold.search import server as client
from tests.search.synthetic import A, B, C, mutant


def archive(form):
    words = form["q"][0].split()
    names = ["pair.a3m"] if form["mode"] == ["pairgreedy"] else ["uniref.a3m", "bfd.mgnify30.metaeuk30.smag30.a3m"]
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name in names:
            queries = zip(words[0::2], words[1::2], strict=True)
            blocks = [f"{header}\n{query}\n>hit\t99\n{mutant(query, name)}\n\0" for header, query in queries]
            member, content = tarfile.TarInfo(name), "".join(reversed(blocks)).encode()
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@pytest.fixture
def server(monkeypatch):
    """`replies` are given first, one per request: a status, an HTTP code, or bytes. After them all goes well."""
    monkeypatch.setattr(client, "_PAUSE_SECONDS", (0.001, 0.002))
    state = SimpleNamespace(replies=[], requests=[], forms=[], agents=set())

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            state.forms.append(parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.do_GET()

        def do_GET(self):
            state.requests.append(f"{self.command} {self.path}")
            state.agents.add(self.headers["User-Agent"].partition("/")[0])
            reply = state.replies.pop(0) if state.replies else "COMPLETE"
            if isinstance(reply, int):
                return self.send_error(reply)
            if isinstance(reply, str) and self.path.startswith("/result"):
                reply = archive(state.forms[-1])
            self.send_response(429 if reply == "RATELIMIT" else 200)
            self.end_headers()
            self.wfile.write(reply if isinstance(reply, bytes) else json.dumps({"id": "t1", "status": reply}).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        state.flags = {"msa_mode": "server", "msa_server_url": f"http://127.0.0.1:{listening.server_port}/"}
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        listening.shutdown()


def test_it_backs_off_submits_again_polls_and_downloads(features, server):
    server.replies = ["RATELIMIT", 429, "UNKNOWN", 502, "PENDING", "RUNNING", "RATELIMIT", 503, "COMPLETE"]
    outcome = features({"a": A}, **server.flags)
    assert server.requests == ["POST /ticket/msa"] * 5 + ["GET /ticket/t1"] * 4 + ["GET /result/download/t1"]
    assert server.forms[-1] == {"q": [f">101\n{A}\n"], "mode": ["env"]} and server.agents == {"parafold"}
    rows = [A, mutant(A, "uniref.a3m"), mutant(A, "bfd.mgnify30.metaeuk30.smag30.a3m")]
    assert list(map(decode, outcome["a"].msa)) == rows


def test_chains_are_sent_once_and_each_complex_is_paired_once(features, server, tmp_path):
    targets = {"aba": f"{A}:{B}:{A}", "ac": f"{A}:{C}", "bb": f"{B}:{B}"}
    outcome = features(targets, **server.flags)
    assert sorted(form["q"][0].count(">") for form in server.forms) == [2, 2, 3]
    assert decode(outcome["aba"].msa[1]) == "".join(mutant(chain, "pair.a3m") for chain in (A, A, B))
    assert features(targets, **server.flags, output_dir=tmp_path / "again").status == 0 and len(server.forms) == 3


def test_nothing_is_sent_unless_the_mode_asks_for_it(features, server):
    outcome = features({"a": A}, msa_server_url=server.flags["msa_server_url"])
    assert outcome.status != 0 and server.requests == []


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        (["MAINTENANCE"], "down for maintenance"),
        (["PENDING", "ERROR"], "answered ERROR"),
        ([b"<html>Sign in</html>"], "did not answer as an MSA server does"),
        ([404], "404"),
        ([500] * 5, "500"),
        (["COMPLETE", b"not an archive"], "is damaged"),
        (["COMPLETE", archive({"q": [f">101\n{B}\n"], "mode": ["env"]})], "has no uniref.a3m for the sequence"),
    ],
    ids=["maintenance", "error", "html", "not found", "failing", "damaged", "another's result"],
)
def test_a_failure_is_explained_and_not_cached(features, server, replies, message):
    server.replies = list(replies)
    outcome = features({"a": A}, **server.flags)
    assert outcome.status == SearchError.exit_code and message in outcome.log and not server.replies
    assert len(features({"a": A}, **server.flags)["a"].msa) == 3


def test_it_does_not_wait_for_ever(features, server, monkeypatch):
    monkeypatch.setattr(client, "_PATIENCE_SECONDS", 0)
    server.replies = ["RATELIMIT"]
    assert "still answers RATELIMIT" in features({"a": A}, **server.flags).log
