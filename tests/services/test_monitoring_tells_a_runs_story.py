"""Ray's job page in headless Chromium, and the Grafana dashboard's queries on a real Prometheus."""

import json
import re
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
import requests
from evotune.service import Client, SearchSpec
from evotune.service.driver.monitors import METRICS
from ray.tune import Callback
from ruamel.yaml import YAML

pytestmark = pytest.mark.services

MONITORING = Path(__file__).parents[2] / "deploy" / "monitoring"
GRAFANA = json.loads((MONITORING / "grafana-dashboard.json").read_text())
QUERIES = {
    panel["title"] + target["legendFormat"].removeprefix("{{run}}"): target["expr"]
    for panel in GRAFANA["panels"]
    for target in panel["targets"]
}


class Register(Callback):
    def __init__(self, file):
        self.file = file

    def on_trial_result(self, iteration, trials, trial, result, **info):
        with self.file.open("a") as file:
            print(json.dumps([str(trial), result["loss"]]), file=file)

    def on_step_end(self, iteration, trials, **info):
        if not hasattr(self, "failed"):
            self.failed = True
            raise ConnectionError("the tracker is down")


def installed(program):
    return shutil.which(program) or pytest.skip(f"needs {program} on PATH")


def ended(run):
    return [candidate for candidate in run.candidates() if candidate.status != "running"]


@pytest.fixture(scope="module")
def token(local_cluster, private_home):
    return (private_home / "token").read_text()


@pytest.fixture(scope="module")
def runs(local_cluster, tmp_path_factory):
    return Client(storage=tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="module")
def prometheus(local_cluster, token, private_home, tmp_path_factory, eventually):
    """On the shipped config, with the local cluster's targets and token. Gives a call to its API."""
    folder, http = tmp_path_factory.mktemp("prometheus"), requests.Session()
    http.trust_env = False
    config = YAML(typ="safe").load(MONITORING / "prometheus.yaml")
    config["global"]["scrape_interval"] = "1s"
    [job] = config["scrape_configs"]
    job["authorization"]["credentials_file"] = str(private_home / "token")
    del job["static_configs"]
    targets = private_home / "prom_metrics_service_discovery.json"
    eventually(targets.exists)
    job["file_sd_configs"] = [{"files": [str(targets)], "refresh_interval": "1s"}]
    (folder / "config.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def api(path, **parameters):
        answer = http.get(f"http://{address}/api/v1/{path}", params=parameters).json()
        assert answer["status"] == "success", answer
        return answer["data"]

    def ready():
        assert server.poll() is None
        with suppress(requests.ConnectionError):
            return http.get(f"http://{address}/-/ready").ok

    def scraping():
        targets = api("targets")["activeTargets"]
        assert not [target["lastError"] for target in targets if "HTTP status" in target["lastError"]]
        return "up" in [target["health"] for target in targets]

    options = ["--config.file=config.yaml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen([installed("prometheus"), *options], cwd=folder) as server:
        try:
            eventually(ready)
            eventually(scraping)
            yield api
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def held(runs, prometheus, new_probe, eventually):
    """A run that has advanced and now stands still, and the dashboard's plots of it at that moment."""
    probe = new_probe()
    probe.hold_after(5)
    run = runs.submit(probe.spec("rough_dome", name="held", metric="height", mode="max", trials=200, slots=1))

    def plotted(moment, query, choice="held"):
        """Each run's value, with the menu's choice filled in as Grafana fills it."""
        series = prometheus("query", query=query.replace("$run", choice), time=moment)["result"]
        assert all(set(one["metric"]) == {"run"} for one in series)
        return {one["metric"]["run"]: float(one["value"][1]) for one in series}

    def scraped():
        # Far enough back that no scrape from before then is still under way.
        then = partial(plotted, time.time() - 5)
        shown = then(QUERIES["Candidates ended"]), then(QUERIES["Workers training"])
        return shown == ({"held": len(ended(run))}, {"held": 1}) and then

    eventually(probe.held)
    eventually(scraped)
    probe.hold_after(65)
    eventually(lambda: len(probe.held()) == 2)
    yield run, eventually(scraped)
    run.stop(now=True)


@pytest.fixture(scope="module")
def search(runs, program, private_home, tmp_path_factory):
    data = tmp_path_factory.mktemp("data") / "weather.csv"
    program("example", "weather", data)
    small = {"population": 4, "nadam": 1, "generations": 3, "epochs": 1, "lookback": 4, "space": {"units": 8}}
    spec = SearchSpec(name="seattle", data=data, target="temp_max", preset="paper", slots=1, **small)
    return runs.submit(spec, callbacks=[Register(private_home / "register")]).wait()


@pytest.fixture(scope="module")
def job_page(browser, local_cluster, token, search, tmp_path_factory):
    """Its text, reached as a user reaches it: the token, the list of jobs, the run's name."""
    shots = tmp_path_factory.mktemp("screenshots")
    page = browser.new_page(viewport={"width": 1600, "height": 2400})
    page.set_default_timeout(90_000)
    page.goto(f"{local_cluster.address}/#/jobs")
    login = page.get_by_role("dialog").locator("input")
    login.fill(token)
    assert "seattle" not in page.inner_text("body")
    login.press("Enter")
    row = page.get_by_role("row").filter(has=page.get_by_role("cell", name="seattle", exact=True))
    row.wait_for()
    page.screenshot(path=shots / "jobs.png")
    row.get_by_role("link").first.click()
    # The log's box holds only the lines that it shows.
    page.get_by_text("Reverse:").locator("input").click()
    page.get_by_text("Actor Table").click()
    # The page's parts load separately, so its text is taken at a moment when all of them are there.
    whole = page.wait_for_function(
        "parts => parts.every(part => document.body.innerText.includes(part)) && document.body.innerText",
        arg=["Finished: ", " slot 1", "User-provided metadata"],
    )
    page.screenshot(path=shots / "job.png")
    return whole.json_value()


def test_each_grafana_query_gives_the_runs_own_figure(held):
    run, plotted = held
    count = len(ended(run))
    losses = [candidate.loss for candidate in ended(run) if candidate.loss is not None]
    exact = {
        "Progress": count / 200,
        "Best score": -min(losses),
        "Candidates ended": count,
        "Candidates failed": count - len(losses),
        "Evolution generation": max(candidate.generation for candidate in run.candidates()),
        "Evolution exchanges": len(run.exchanges()),
        "Workers workers": 1,
        "Workers training": 1,
        "Waiting for resources": 0,
    }
    assert exact["Candidates failed"] and exact["Evolution exchanges"]
    shown = {name: plotted(query)["held"] for name, query in QUERIES.items()}
    # These three follow the clock.
    assert 0 < shown.pop("Workers' busy share") < 1
    assert shown.pop("Throughput") >= count / (run.status().spent + 5)
    assert shown.pop("Time left") > 0
    assert shown == pytest.approx(exact)


def test_the_run_menu_lists_runs_and_filters_every_query(held, prometheus):
    _, plotted = held
    [menu] = [variable for variable in GRAFANA["templating"]["list"] if variable["name"] == "run"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", menu["query"]).groups()
    assert "held" in prometheus(f"label/{label}/values", **{"match[]": metric})
    for query in QUERIES.values():
        assert "held" in plotted(query, menu["allValue"])
        assert not plotted(query, "another")
    assert set(re.findall(r"ray_evotune_(\w+)", " ".join(QUERIES.values()))) == METRICS.keys() - {"best_loss"}


def test_cluster_status_shows_the_nodes_and_the_runs_that_are_on_them(held, program):
    status = program.json("cluster", "status")
    assert [(node["cpus"], node["gpus"]) for node in status["nodes"]] == [(2, 0)]
    assert status["runs"] == [{"run": "held", "kind": "tune", "job": held[0].status().job}]


def test_the_job_log_tells_the_scores_and_has_no_protocol(job_page, search):
    candidates = search.candidates()
    best = min(candidates, key=lambda candidate: candidate.rank)
    assert re.search(rf"1\. {best.id}, {search.status().best}, with .*units=8", job_page)
    assert f"Generation 3: {len(candidates)} of {len(candidates)} candidates" in job_page
    assert "evotune-answer" not in job_page
    log = "\n".join(search.logs())
    gains = [c.id for n, c in enumerate(candidates) if all(c.rank < other.rank for other in candidates[:n])]
    assert re.findall(r"New best: (\w+), ", log) == gains
    assert re.findall(r"Generation (\d+): ", log) == ["1", "2", "3"]
    assert len(re.findall(r"Exchange \d+: ", log)) == len(search.exchanges()) > 0


def test_a_users_callback_sees_each_candidate_and_outlives_its_own_error(search, private_home):
    seen = map(json.loads, (private_home / "register").read_text().splitlines())
    assert list(seen) == [[candidate.id, candidate.loss] for candidate in search.candidates()]
    assert "the tracker is down. The run goes on." in "\n".join(search.logs())


def test_the_jobs_actors_carry_the_runs_name(job_page):
    assert re.findall(r"evotune \S+ slot \d+", job_page) == ["evotune seattle slot 1"]


def test_the_jobs_metadata_names_the_run_its_kind_and_its_target(job_page):
    shown = re.search(r"User-provided metadata\s+(\{.*?\})", job_page, re.DOTALL)[1]
    assert json.loads(shown).items() >= {"name": "seattle", "kind": "search", "target": "temp_max"}.items()
