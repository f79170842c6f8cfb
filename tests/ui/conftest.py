import threading
from contextlib import contextmanager

import pytest
import requests
from evotune.service.ui import pages
from evotune.service.ui.server import Site

from ..report.conftest import Page, Runs

TOKEN = "0123abcd"


@contextmanager
def serving(client):
    with Site(client, TOKEN, 0) as site:
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        yield site
        site.shutdown()


class Visitor(requests.Session):
    def __init__(self, site):
        super().__init__()
        self.trust_env, self.site = False, site

    def ask(self, path, **options):
        return self.get(f"http://127.0.0.1:{self.site.server_port}{path}", **options)

    def read(self, path, **query):
        response = self.ask(path, params=query, headers={"Authorization": f"Bearer {TOKEN}"})
        assert response.status_code == 200, response.text
        return Page(response.text)


@pytest.fixture
def runs(tmp_path):
    return Runs(tmp_path / "runs")


@pytest.fixture
def visitor(runs, monkeypatch):
    monkeypatch.setattr(pages, "REUSE", 0)
    with serving(runs.client) as site, Visitor(site) as visitor:
        yield visitor
