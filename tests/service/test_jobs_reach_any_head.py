import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version

import pytest
from evotune.service import InputError
from evotune.service.cluster import agent
from evotune.service.cluster.remote import Cluster


class OpenHead(BaseHTTPRequestHandler):
    """As a head with authentication off, it answers 401 to any request that carries a token."""

    def do_GET(self):
        self.send_response(401 if "Authorization" in self.headers else 200)
        self.end_headers()
        about = {"ray_version": version("ray"), "session_name": "s"}
        self.wfile.write(json.dumps({"logs": "said"} if "logs" in self.path else about).encode())


def test_a_head_with_authentication_off_is_sent_no_token(tmp_path, monkeypatch):
    (tmp_path / ".ray").mkdir()
    (tmp_path / ".ray" / "auth_token").write_text("for-another-cluster")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_ADDRESS", "not-this-one")
    with ThreadingHTTPServer(("127.0.0.1", 0), OpenHead) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            assert Cluster(f"127.0.0.1:{server.server_port}", None).jobs.output("job") == "said"
        finally:
            server.shutdown()


def test_a_part_that_did_not_arrive_is_an_error_and_not_empty_bytes():
    with pytest.raises(InputError, match="did not reach the cluster"):
        agent._take_part("job", 1)
