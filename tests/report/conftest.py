"""Runs written straight into a store, and their pages read back. The browser tests use real runs."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from evotune.service import Client, SearchSpec, TuneSpec
from evotune.service.experiments.search.result import SearchResult
from evotune.service.records import Candidate
from evotune.service.store.files import encode
from evotune.service.store.runs import Order
from evotune.service.store.status import Counts
from evotune.service.store.writer import RunWriter


class Page(HTMLParser):
    """Its tags, the text outside and inside its drawings, and its tables and drawings by title."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.text, self.tables, self.drawn, self.sections = html, [], "", {}, {}, []
        self._open, self._title = [], None
        self.feed(html)
        self.text = re.sub(r"\s+", " ", self.text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag not in ("meta", "link", "input"):
            self._open.append(tag)
        if tag == "tr":
            self.tables.setdefault(self._title, []).append([])
        if tag == "svg":
            self.drawn.setdefault(self._title, [])

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, data):
        tag = self._open[-1] if self._open else None
        if tag == "text":
            self.drawn[self._title].append(data)
        elif tag != "style":
            self.text += f" {data}"
        if tag == "h2":
            self.sections.append(data)
        if tag in ("h3", "summary"):
            self._title = data
        if {"td", "th"} & set(self._open) and data.strip():
            self.tables[self._title][-1].append(data)

    def column(self, table, name):
        """A wide table goes on in further parts, each under a header that starts alike."""
        rows = self.tables[table]
        starts = [place for place, row in enumerate(rows) if row[0] == rows[0][0]]
        parts = (rows[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))
        header, *rows = next(part for part in parts if name in part[0])
        return [row[header.index(name)] for row in rows]


class Runs:
    def __init__(self, folder):
        self.client = Client(storage=folder)

    def store(self, spec, history=(), summary=None, delivered=None, status="finished", message=None):
        name = f"run{len(self.client.list())}"
        lease = self.client.store.begin(Order(name, spec.model_dump(mode="json")))
        writer = RunWriter(lease)
        candidates = [entry for entry in history if isinstance(entry, Candidate)]
        if candidates:
            writer.record_candidates(candidates)
        for entry in history:
            if isinstance(entry, dict):
                writer.record_exchange(entry)
        if delivered:
            writer.write("report.json", encode(delivered))
        if summary:
            writer.publish(summary)
        lease.renew(status=status, message=message, counts=Counts(len(candidates)))
        return self.client.get(name)

    def tune(self, space, history, metric="loss", mode="min", **state):
        spec = TuneSpec(function="train.py:objective", space=space, metric=metric, mode=mode)
        return self.store(spec, history, **state)

    def search(self, target="oxygen", feature="pH", tested=True, spec=(), **state):
        """Two generations and an exchange. Candidate 1 is the best, and candidate 21 trains it on."""
        space = {"units": {"low": 8, "high": 64, "log": True}, "network": ["lstm", "gru"]}
        history = self.candidates(
            [{"units": 8 + n, "network": space["network"][n % 2]} for n in range(20)],
            lambda config: config["units"] / 2,
            epochs=3,
            details={"training_loss": [[1, 0.9], [2, 0.7], [3, 0.6]]},
        )
        curve = {"training_loss": [[4, 0.5], [9, 0.4]]}
        history.append(
            Candidate(
                "c00021", history[0].config, "nadam", 2, 9, "c00001", {}, "finished", 4.41, details=curve
            )
        )
        history.append(self.exchange(2))
        summary = {
            "target": target,
            "unit": "mg/L",
            "horizon": 4,
            "features": [feature],
            "known": [],
            "notes": [f"Read -9999 in {feature} as missing."],
            "space": space,
            "config": history[0].config,
            "winner": {"id": "c00001", "loss": 4.0, "epochs": 3, "population": "de"},
            "finalists": ["c00001"],
            "validation": _scores(2.0),
            "test": None,
            "baselines": {"persistence": {"validation": _scores(4.0)}, "ridge": {"validation": _scores(2.5)}},
        }
        if tested:
            summary |= _delivery(target, feature)
        spec = SearchSpec(**{"data": "pond.csv", "target": target, "horizon": 4, **dict(spec)})
        return self.store(spec, history, SearchResult(**summary).to_json(), _charts(), **state)

    @staticmethod
    def candidates(configs, loss, first=1, **fields):
        losses = [loss(config) for config in configs]
        return [
            Candidate(
                f"c{number:05d}",
                config,
                "de" if (number - 1) % 20 < 15 else "nadam",
                (number + 19) // 20,
                loss=own,
                **{"status": "diverged" if own is None else "finished"} | fields,
            )
            for number, (config, own) in enumerate(zip(configs, losses, strict=True), first)
        ]

    @staticmethod
    def exchange(generation):
        replaced = {"id": "c00020", "loss": 9.0, "epochs": 3}
        move = {"id": "c00001", "loss": 4.0, "epochs": 3, "replaced": replaced}
        return {"generation": generation, "to_nadam": move, "to_de": None}


def _scores(rmse):
    return {"mse": rmse**2, "rmse": rmse, "mae": 0.8 * rmse, "r2": 0.5, "mape": None, "evs": 0.5}


def _delivery(target, feature):
    def days(first, last):
        ends = {"start": f"2024-03-{first:02d}T00:00:00", "end": f"2024-03-{last:02d}T23:00:00"}
        return ends | {"readings": 24 * (last - first + 1)}

    return {
        "forecaster": "blend",
        "shares": {"networks": 0.9, "adapting": 0.4, "seasonal_naive": 0.0, "persistence": 0.0},
        "networks": 2,
        "test": _scores(3.0),
        "baselines": {
            "persistence": {"validation": _scores(4.0), "test": _scores(6.0)},
            "ridge": {"validation": _scores(2.5), "test": _scores(7.0)},
        },
        "coverage": {"level": 0.9, "test": 0.87},
        "rows": {
            "validation": [days(17, 20)],
            "test": days(21, 25),
            "tested_model": days(1, 20),
            "delivered_model": days(1, 25),
        },
        "spikes": 7,
        "importance": [
            {"column": target, "mean": 5.5, "std": 0.25, "repeats": 5},
            {"column": feature, "mean": 1.5, "std": 0.75, "repeats": 5},
        ],
    }


def _charts():
    wave = np.sin(np.arange(120) / 4)
    return {
        "forecasts": {
            "series": None,
            "time": [time.isoformat() for time in pd.date_range("2024-03-21", periods=120, freq="h")],
            "step": np.arange(120) % 4 + 1,
            "truth": np.where(wave > 0.99, np.nan, wave),
            "forecast": 0.9 * wave,
            "lower": wave - 1,
            "upper": wave + 1,
        },
        "error_by_step": {"model": [1, 2, 3, 4], "persistence": [2, 4, 6, 8], "ridge": [3, 5, 7, None]},
    }


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return Runs(tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="session")
def read():
    return lambda run: Page(run.report())
