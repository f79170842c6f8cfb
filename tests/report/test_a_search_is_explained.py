import subprocess
import sys

import pytest

TARGET, FEATURE = "$O_2$ <script>", '_溶氧 $\\x{$ "&amp;'
SECRET = "s3://key:hunter2@bucket/private/pond.csv?token=hunter2"


@pytest.fixture(scope="module")
def page(runs, read):
    return read(runs.search(TARGET, FEATURE, spec={"data": SECRET}))


def test_the_verdict_stands_beside_the_baselines(page):
    assert "On the test rows its MSE is 75% below that of persistence" in page.text
    assert "6 the same for persistence" in page.text
    assert "87% of test values inside the 90% interval" in page.text
    assert page.column("Test rows", "forecaster") == ["model", "persistence", "ridge"]
    assert page.column("Test rows", "RMSE") == ["3.000", "6.000", "7.000"]
    assert page.column("Validation rows", "RMSE") == ["2.000", "4.000", "2.500"]
    assert page.column("Test rows", "MAPE %") == ["–"] * 3


def test_every_chart_is_there(page):
    assert set(page.drawn) == {
        "The latest test forecasts",
        "Error by step ahead",
        "Rise in MSE, with its standard deviation",
        "Candidates over the generations",
        "Hyperparameter importance",
        "units",
        "network",
        "Score as training goes on",
        "Training loss of the best networks",
        "Which rows trained which model",
    }
    assert "truth forecast 90% interval" in page.text
    assert "DE DE's best so far Nadam Nadam's best so far elite exchange" in page.text


def test_losses_are_shown_as_rmse(page):
    assert page.column("The best candidates", "candidate")[:2] == ["c00001", "c00021"]
    assert page.column("The best candidates", "validation RMSE (mg/L)")[:2] == ["2.000", "2.100"]
    assert page.tables["Elite exchanges"][1:] == [["2", "Nadam", "c00001 (2)", "c00020 (3)"]]


def test_a_network_that_trains_on_is_one_curve(page):
    assert "Score as training goes on c00001 c00002 c00003 c00004 c00005 c00006 others" in page.text
    assert "8" in page.drawn["Training loss of the best networks"]


def test_the_data_is_accounted_for(page):
    assert "7 spikes" in page.text
    assert f"Read -9999 in {FEATURE} as missing." in page.text
    assert ["tested model", "2024-03-01 00:00", "2024-03-20 23:00", "480"] in page.tables["Rows"]
    assert ["delivered model", "2024-03-01 00:00", "2024-03-25 23:00", "600"] in page.tables["Rows"]
    assert "It has no score of its own" in page.text


def test_names_stay_text_in_tables_and_in_drawings(page):
    assert page.tables["Permutation importance"][1:] == [
        [TARGET, "5.500", "0.2500"],
        [FEATURE, "1.500", "0.7500"],
    ]
    assert {TARGET, FEATURE} <= set(page.drawn["Rise in MSE, with its standard deviation"])
    assert f"{TARGET} (mg/L)" in page.drawn["The latest test forecasts"]
    assert "script" not in {tag for tag, _ in page.tags}


def test_the_page_refers_only_to_itself(page):
    ids = [attributes["id"] for _, attributes in page.tags if "id" in attributes]
    links = {
        value.removeprefix("url(").removesuffix(")")
        for _, attributes in page.tags
        for name, value in attributes.items()
        if name.endswith(("href", "src", "clip-path"))
    }
    assert len(ids) == len(set(ids))
    assert links - {f"#{id}" for id in ids} == {"data:,"}


def test_only_the_name_of_the_file_is_passed_on(page):
    assert ["data", "pond.csv"] in page.tables["Options"]
    assert "hunter2" not in page.html


def test_a_resumed_run_does_not_show_its_old_test_results(runs, read):
    page = read(runs.search(tested=False, status="running"))
    assert "still running" in page.text
    assert "On the validation rows its MSE is 75% below that of persistence" in page.text
    assert "Test rows" not in page.tables
    assert page.sections == ["Verdict", "Populations", "Hyperparameters", "Learning curves", "Data", "Run"]


def test_the_command_needs_neither_ray_nor_tensorflow(runs, tmp_path):
    run = runs.search()
    program = (
        "import sys; sys.modules.update(ray=None, tensorflow=None); "
        "from evotune.service.cli.app import main; sys.exit(main(sys.argv[1:]))"
    )
    # A user's own settings must not reach the figures either: these would need LaTeX.
    (tmp_path / "matplotlibrc").write_text("text.usetex: True")
    command = [sys.executable, "-c", program, "report", run.name, "--storage", runs.client.storage]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert "Error by step ahead" in (tmp_path / f"{run.name}-report.html").read_text(encoding="utf-8")
