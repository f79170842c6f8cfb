"""Real runs of every kind, as reports and in `evotune ui`, opened in headless Chromium."""

import os
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from evotune.service import Client, EnsembleSpec, OptimizerBenchmarkSpec, SearchSpec
from evotune.service.cli.app import main
from evotune.service.cluster.remote import Cluster, JobStore

from ..report.conftest import Runs
from ..ui.conftest import Visitor, serving

pytestmark = pytest.mark.services

TARGET, FEATURE = "$O_2$ <img src=x onerror=alert(1)>", "_溶氧 $t$"
SCREENS = {"phone": 360, "tablet": 768, "laptop": 1280}
CHARTS = {
    "search": {
        "The latest test forecasts",
        "Error by step ahead",
        "Rise in MSE, with its standard deviation",
        "Candidates over the generations",
        "Hyperparameter importance",
        "learning_rate",
        "Score as training goes on",
        "Training loss of the best networks",
        "Which rows trained which model",
    },
    "ensemble": {
        "The kept members",
        "Filtered, unfiltered and the baselines",
        "Hurst exponent",
        "SVD entropy",
    },
    "optimizers": {"Test RMSE", "Validation loss at tuned rates", "Validation loss against the rate"},
    "tune": {"Hyperparameter importance", "x", "y", "Candidates over the generations"},
}
# For each figure: its title, the drawings that show, its smallest text, and the texts that are cut off.
MEASURE = """() => [...document.querySelectorAll("figure")].map(figure => {
    const drawings = [...figure.querySelectorAll("svg")].filter(svg => svg.checkVisibility());
    const frame = drawings[0].getBoundingClientRect(), texts = [...drawings[0].querySelectorAll("text")];
    const scale = frame.width / drawings[0].viewBox.baseVal.width;
    const outside = box =>
        box.left < frame.left - 2 || box.right > frame.right + 2 || box.bottom > frame.bottom + 2;
    return {
        title: figure.querySelector("h3").textContent,
        drawings: drawings.length,
        pixels: Math.min(...texts.map(text => scale * parseFloat(getComputedStyle(text).fontSize))),
        cut: texts.filter(text => outside(text.getBoundingClientRect())).map(text => text.textContent),
    };
})"""
CLIPPED = """() => [...document.querySelectorAll(".scroll")]
    .filter(table => table.scrollWidth > table.clientWidth + 1).map(table => table.innerText)"""


def photograph(page, name):
    if folder := os.environ.get("REPORT_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


@pytest.fixture(scope="module")
def finished(browser, local_cluster, new_probe, tmp_path_factory):
    """Gives the finished run of a kind, which is trained when it is first asked for."""
    folder, rng, hours = tmp_path_factory.mktemp("report"), np.random.default_rng(0), np.arange(400)
    level = 8 + np.sin(hours * np.pi / 12) + rng.normal(0, 0.1, 400)
    level[[100, 200]] = 40, -9999
    columns = {TARGET: level, FEATURE: rng.normal(20, 1, 400)}
    table = pd.DataFrame(columns, pd.date_range("2024-03-01", periods=400, freq="h", name="time"))
    table.to_csv(folder / "pond.csv")
    data = {"data": folder / "pond.csv", "target": TARGET}
    small = {"population": 4, "nadam": 2, "space": {"network": "gru", "units": 8}}
    specs = {
        "search": SearchSpec(**data, **small, horizon=6, trials=30, epochs=3),
        "ensemble": EnsembleSpec(**data, members=24, layers=1, interpolation=["none"], rows=180),
        "optimizers": OptimizerBenchmarkSpec(**data, optimizers=["sgd", "adam", "nadam"], epochs=6, seeds=2),
        "tune": new_probe().spec(trials=45),
    }
    client = Client(storage=folder / "runs")

    def run(kind):
        if kind not in [status["name"] for status in client.list()]:
            client.submit(specs[kind].model_copy(update={"name": kind}))
        return client.get(kind).wait(timeout=600), client.storage

    return run


@pytest.fixture
def opened(browser, tmp_path):
    @contextmanager
    def page_of(run, storage):
        file, events = tmp_path / "report.html", []
        assert main(["report", run.name, "--storage", storage, "--output", str(file)]) == 0
        with browser.new_page() as page:
            for event in ("request", "console", "pageerror", "dialog"):
                page.on(event, lambda what: events.append(getattr(what, "url", what)))
            page.goto(file.as_uri())
            yield page
        assert events == [file.as_uri()]

    return page_of


@pytest.mark.parametrize("kind", CHARTS)
def test_the_page_loads_nothing_and_is_readable_on_every_screen(finished, opened, kind):
    with opened(*finished(kind)) as page:
        for screen, width in SCREENS.items():
            page.set_viewport_size({"width": width, "height": 800})
            photograph(page, f"{kind}-{screen}")
            figures = page.evaluate(MEASURE)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert {figure["title"] for figure in figures} >= CHARTS[kind]
            assert [f for f in figures if f["drawings"] != 1 or f["pixels"] < 9 or f["cut"]] == []
        assert page.evaluate(CLIPPED) == []


def test_a_search_shows_its_own_results_and_the_users_names(finished, opened):
    run, storage = finished("search")
    best = run.best()
    with opened(run, storage) as page:
        assert page.inner_text(".lead") == best.verdict
        assert float(page.inner_text(".tiles b")) == pytest.approx(best.test.rmse, rel=1e-3)
        assert set(page.locator("#inputs tbody td:first-child").all_inner_texts()) == {TARGET, FEATURE}
        assert FEATURE in page.locator("#inputs svg text").all_text_contents()
        assert page.locator("img").count() == 0
        assert page.locator("#populations tbody tr").count() >= best.exchanges > 0
        assert "-9999" in page.inner_text("#data")
        assert "1 spike," in page.inner_text("#data")


def test_a_report_can_be_written_while_the_run_goes_on_and_once_it_is_cut_short(
    local_cluster, client, probe, opened, eventually
):
    probe.hold_after(8)
    run = client.submit(probe.spec(trials=100))
    eventually(lambda: run.status().candidates >= 5 and run.best().config)
    with opened(run, client.storage) as page:
        assert "still running" in page.inner_text(".notice")
        assert page.locator("#populations svg").first.is_visible()
    run.stop(now=True)
    with opened(run, client.storage) as page:
        assert f"evotune resume {run.name}" in page.inner_text(".notice")


def test_a_wide_table_of_best_candidates_is_not_clipped(opened, tmp_path):
    runs, names = Runs(tmp_path / "runs"), [f"hyperparameter_number_{n}" for n in range(9)]
    history = runs.candidates([dict.fromkeys(names, n / 70_000) for n in (1, 2)], lambda _: 0.12345)
    run = runs.tune({name: {"low": 0.0, "high": 1.0} for name in names}, history)
    with opened(run, runs.client.storage) as page:
        page.set_viewport_size({"width": 1200, "height": 800})
        assert page.evaluate(CLIPPED) == []
        assert set(page.locator("th").all_inner_texts()) >= set(names)


def test_the_ui_follows_a_live_run_and_compares_it_with_another(finished, browser, probe, eventually):
    other, storage = finished("tune")
    client, events = Client(storage=storage), []
    probe.hold_after(5)
    run = client.submit(probe.spec(name="live", trials=30, slots=1, seed=1))
    with serving(client) as site, browser.new_page(viewport={"width": 1200, "height": 800}) as page:
        for event in ("request", "console", "pageerror", "dialog"):
            page.on(event, lambda what: events.append(getattr(what, "url", str(what))))
        page.set_default_timeout(120_000)
        page.goto(site.link)
        page.get_by_label("tune").check()
        eventually(probe.held)
        count = sum(candidate.status != "running" for candidate in run.candidates())
        page.get_by_role("cell", name=f"{count} of 30").wait_for()
        assert page.get_by_label("tune").is_checked()

        page.get_by_role("link", name="live").click()
        page.locator(".notice", has_text=f"{count} of 30 candidates").wait_for()
        photograph(page, "ui-live")
        probe.release()
        page.locator(".notice").wait_for(state="detached")
        assert page.inner_text("#progress td a") == run.best().id

        page.get_by_role("link", name="Candidates").click()
        page.get_by_label("Filter").fill("x > 0")
        page.get_by_role("button", name="Filter").click()
        page.get_by_role("link", name="y", exact=True).click()
        page.get_by_role("link", name="y ↑").wait_for()
        wanted = sorted((c for c in run.candidates() if c.config["x"] > 0), key=lambda c: c.config["y"])
        heights = {candidate.id: candidate.config["y"] for candidate in wanted}
        assert [heights[id] for id in page.locator("td a").all_inner_texts()] == list(heights.values())

        page.get_by_role("link", name="evotune").click()
        for name in ("tune", "live"):
            page.get_by_label(name).check()
        page.get_by_role("button", name="Compare").click()
        page.get_by_text("What differs").wait_for()
        photograph(page, "ui-comparison")
        assert page.locator(".legend span").all_inner_texts() == ["live", "tune"] * 2
        assert page.get_by_role("row", name=f"trials 30 {other.spec()['trials']}").is_visible()
        assert [figure for figure in page.evaluate(MEASURE) if figure["cut"]] == []
        assert [event for event in events if not event.startswith(site.link.partition("?")[0])] == []


def test_the_ui_reads_a_distant_store_through_a_job(finished, local_cluster):
    run, storage = finished("tune")
    client = Client(local_cluster.address, storage)
    client.store = JobStore(Cluster(local_cluster.address, storage))
    with serving(client) as site, Visitor(site) as visitor:
        assert visitor.read("/runs/tune").column("The best candidates", "id")[0] == run.best().id
