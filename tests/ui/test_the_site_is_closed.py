import json
import signal
import socket
from dataclasses import replace
from urllib.parse import quote

import pytest
import requests
from evotune.service.cli.app import main

from .conftest import TOKEN

SIGNED = {"Authorization": f"Bearer {TOKEN}"}


@pytest.mark.parametrize("path", ["/", "/runs/run0", "/runs/run0/log", "/compare?run=run0", "/live.js"])
def test_every_page_needs_the_token(runs, visitor, path):
    runs.tune({"x": [1, 2]}, [])
    for wrong in ({}, {"Authorization": "Bearer é"}, {"Cookie": "evotune_ui=0"}):
        refused = visitor.ask(path, headers=wrong, params={"token": "wrong"})
        assert refused.status_code == 401 and "run0" not in refused.text
    assert visitor.ask(path, headers=SIGNED).status_code == 200


def test_the_link_logs_a_browser_in_without_giving_it_the_clusters_token(visitor):
    arrived = visitor.get(visitor.site.link)
    assert arrived.status_code == 200 and "token" not in arrived.url
    cookie = arrived.history[0].headers["Set-Cookie"]
    assert "HttpOnly" in cookie and TOKEN not in cookie + visitor.site.link


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9000", 200), ("example.org", 403), ("127.0.0.1.example.org:80", 403), ("", 403)],
)
def test_only_loopbacks_names_are_answered(visitor, host, status):
    assert visitor.site.server_address[0] == "127.0.0.1"
    assert visitor.ask("/", headers=SIGNED | {"Host": host}).status_code == status


@pytest.mark.parametrize("path", ["/runs/absent", "/runs/..%2Frun0", "/runs/run0/candidates/c9", "/run.json"])
def test_what_is_not_there_is_not_found(runs, visitor, path):
    runs.tune({"x": [1, 2]}, [])
    assert visitor.ask(path, headers=SIGNED).status_code == 404


def test_users_text_stays_text_and_the_store_is_only_read(runs, visitor, tmp_path):
    evil = '"><img src=x onerror=alert(1)>'
    details = {"metrics": {f"m{evil}": 1.0}, "curve": [2.0, 1.0], "rounds": 2}
    history = runs.candidates([{evil: evil}, {evil: "$a$"}], lambda _: 1.0, details=details)
    history.append(replace(history[0], id=evil, status="failed", loss=None, error=evil))
    runs.tune({evil: [evil, "$a$"]}, history, metric=f"a{evil}", status="failed", message=evil)
    runs.tune({"x": [1, 2]}, [])
    before = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}
    paths = ["", "/candidates", f"/candidates/{quote(evil)}", "/candidates/c00001", "/report"]
    for path in ["/", "/compare", *(f"/runs/run0{path}" for path in paths)]:
        page = visitor.read(path, run=["run0", "run1"], filter=evil[:6], sort=evil)
        assert evil in page.text
        assert not [tag for tag, attributes in page.tags if tag == "img" or "onerror" in attributes]
    assert {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")} == before


def test_the_command_prints_its_link_and_ends_on_an_interrupt(runs, program):
    runs.tune({"x": [1, 2]}, [])
    with program.start("ui", "--port", 0, "--storage", runs.client.storage, "--json") as ui:
        try:
            with requests.Session() as browser:
                browser.trust_env = False
                assert "run0" in browser.get(json.loads(ui.stdout.readline())["url"]).text
        finally:
            ui.send_signal(signal.SIGINT)
    assert ui.returncode == 0


def test_a_port_that_is_taken_is_refused(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["ui", "--port", str(taken.getsockname()[1])]) == 2
    assert "Give another --port" in capsys.readouterr().err
