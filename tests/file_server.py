"""An HTTP server on loopback that serves one file, and misbehaves on request."""

import hashlib
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Served:
    content: bytes
    url: str = ""
    faults: list = field(default_factory=list)  # one per request: ("status", code) or ("cut", bytes sent)
    honours_range: bool = True
    honours_if_range: bool = True
    starts: list = field(default_factory=list)  # the offset that each request asked for


@contextmanager
def serving(content):
    served = Served(content)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
            served.starts.append(start)
            fault, amount = served.faults.pop(0) if served.faults else (None, None)
            if fault == "status":
                return self.send_error(amount)
            etag, size = f'"{hashlib.sha256(served.content).hexdigest()}"', len(served.content)
            if not served.honours_range or (served.honours_if_range and self.headers.get("If-Range", etag) != etag):
                start = 0
            if start and start >= size:
                return self.send_error(416)
            self.send_response(206 if start else 200)
            if start:
                self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
            self.send_header("Content-Length", str(size - start))
            self.send_header("ETag", etag)
            self.end_headers()
            self.wfile.write(served.content[start:][:amount])

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        served.url = f"http://127.0.0.1:{server.server_port}/archive.tar"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield served
        finally:
            server.shutdown()
