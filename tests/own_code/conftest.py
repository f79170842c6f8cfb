import sys
from pathlib import Path
from textwrap import dedent

import pytest
from evotune.service import TuneSpec

from ..in_process import InProcess


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    """Writes a user's file into an empty current folder. Users' modules are forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    modules = dict(sys.modules)

    def write(name, text):
        Path(name).parent.mkdir(exist_ok=True, parents=True)
        Path(name).write_text(dedent(text))

    yield write
    for name, module in list(sys.modules.items()):
        if str(tmp_path.parent) in (getattr(module, "__dict__", {}).get("__file__") or ""):
            del sys.modules[name]
    sys.modules.update(modules)


@pytest.fixture
def search():
    """A finished search without Ray, by default over x from 0 to 1."""

    def search(function=None, trials=10, **options):
        spec = TuneSpec(function=function, **{"space": {"x": {"low": 0.0, "high": 1.0}}, **options})
        return InProcess(spec).attempt(trials)

    return search
