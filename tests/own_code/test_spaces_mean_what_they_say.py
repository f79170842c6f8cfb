import json
import math
import re

import numpy as np
import pytest
from evotune.service import TuneSpec
from evotune.service.specs.ranges import from_format_1, to_domains
from pydantic import ValidationError
from ray import tune
from scipy import stats

RANGE = {"low": 1, "high": 9}


def checked(space, **options):
    return TuneSpec(function="train.py:f", space=space, **options)


def show(config):
    print(repr(config))
    return 0.0


def test_values_reach_the_function_and_come_back_as_they_were_written(search):
    options = [math.inf, (64, 32), [1, [2]], {0: 1, 1: 5.0}, None, "1", {"$tuple": 1, "b": -math.inf}]
    space = {"v": options, "weights": {0: 1}, "bounds": {"fixed": {"low": (1,)}}}
    driver = search(show, trials=3, space=space).attempt(100)
    expected = {repr({"v": option, "weights": {0: 1}, "bounds": {"low": (1,)}}) for option in options}
    assert {next(driver.run.logs(candidate=each.id)) for each in driver.candidates} == expected
    assert {repr(each.config) for each in driver.candidates} == expected
    assert repr(dict(driver.run.best().config)) in expected
    assert "every config in the space has been tried" in driver.summary["headline"][-1]
    assert driver.budget.limits.planned == 7 and "(64, 32)" not in json.dumps(
        driver.spec.model_dump(mode="json")
    )
    assert "bounds" in driver.run.report()


def test_objects_are_options_and_only_their_labels_are_stored(search):
    space = {
        "f": [np.sin, lambda x: 2 * x, lambda x: 3 * x],
        "n": [np.int64(2)],
        "table": {"fixed": np.ones(2)},
    }

    def objective(config):
        config["table"] += 1
        return config["f"](config["n"]) + config["table"][0]

    driver = search(objective, space=space)
    assert sorted(driver.losses.values()) == pytest.approx([math.sin(2) + 2, 6, 8])
    assert re.fullmatch(r"<.*sin.*>", driver.run.best().config.f)


@pytest.mark.parametrize(
    ("domain", "entry"),
    [
        (tune.uniform(0, 1), {"low": 0.0, "high": 1.0}),
        (tune.loguniform(1e-4, 1), {"low": 1e-4, "high": 1.0, "log": True}),
        (tune.randint(1, 10), {"low": 1, "high": 9}),
        (tune.randint(1, 2), 1),
        (tune.qrandint(1, 10, 5), {"low": 5, "high": 10, "step": 5}),
        (tune.quniform(0.1, 0.7, 0.1), {"low": 0.1, "high": 0.7, "step": 0.1}),
        (tune.randn(1, 2), {"low": -7.0, "high": 9.0, "normal": True}),
        (tune.choice([(1, 2), None, tune.choice([3])]), [(1, 2), None, 3]),
        (tune.choice([{"sizes": [8, 4]}, 1]), [{"fixed": {"sizes": [8, 4]}}, 1]),
        (tune.choice([{"sizes": [8], "n": tune.randint(1, 10)}]), [{"sizes": {"fixed": [8]}, "n": RANGE}]),
    ],
)
def test_tunes_domains_are_stored_as_plain_ranges(domain, entry):
    spec = checked({"x": domain})
    assert repr(spec.space) == repr({"x": entry})
    assert TuneSpec.model_validate_json(spec.model_dump_json()).space == spec.space


@pytest.mark.parametrize(
    ("entry", "values"),
    [
        ({"low": 16, "high": 70, "step": 16}, [16, 32, 48, 64]),
        ({"low": 1, "high": 7, "step": 2}, [1, 3, 5, 7]),
        ({"low": 0, "high": 0.35, "step": 0.1}, [0.0, 0.1, 0.2, 0.3]),
        ([None, {"low": 1, "high": 2}], [None, 1, 2]),
        ([[{"low": 1, "high": 2}, 5]], [[1, 5], [2, 5]]),
        ([{"k": "a", "n": [1, 2]}, {"k": "b"}], [{"k": "a", "n": 1}, {"k": "a", "n": 2}, {"k": "b"}]),
    ],
)
def test_steps_and_ranges_inside_options_are_searched(search, entry, values):
    driver = search(lambda config: 0, space={"x": entry})
    assert sorted(repr(each.config["x"]) for each in driver.candidates) == sorted(map(repr, values))
    assert "The searched space" in driver.run.report()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ((0.0, 1.0), "tuple, which could mean"),
        (range(5), "range, which could mean"),
        (np.logspace(-3, 0, 4), "ndarray, which could mean"),
        ({"min": 0, "max": 1}, "another tool"),
        ({"values": [1, 2]}, "another tool"),
        ([{"a": {"lower": 0, "upper": 1}}], "x.a is written as another tool"),
        ("loguniform(1e-3, 1)", "another tool"),
        (stats.uniform(0, 1), "another tool"),
        (tune.grid_search([1, 2]), "another tool"),
        (tune.sample_from(lambda _: 1), "derive it inside"),
        ([RANGE], "list of ranges"),
        ([{"layers": [64, 32]}, {"layers": [16]}], "only a list"),
        ({**RANGE, "step": 20}, "fit between"),
        ({**RANGE, "setp": 2}, "x.setp"),
    ],
)
def test_what_could_be_misread_is_refused(entry, message):
    with pytest.raises(ValidationError, match=message):
        checked({"x": entry})


def test_points_are_tried_first_and_must_lie_in_the_space(search):
    space = {"m": [{"k": "a", "n": RANGE}, {"k": "b"}], "size": [(1,), (2, 2)]}
    point = {"m": {"k": "a", "n": 7}, "size": (2, 2)}
    assert search(show, 2, space=space, points_to_evaluate=[point]).candidates[0].config == point
    for wrong in ({"m": {"k": "a", "n": 10}}, {"m": {"k": "b", "n": 1}}, {"sise": (1,)}):
        with pytest.raises(ValidationError, match="is not in the space"):
            checked(space, points_to_evaluate=[wrong])


def test_a_space_of_format_1_keeps_its_meaning():
    old = {"net": [{"layers": [64, 32]}, {"layers": [16]}], "clip": {"min": 0, "max": 1}, "a": {"x": RANGE}}
    domains = to_domains(checked(from_format_1(old)).space)
    assert (domains["net"].categories, domains["clip"], domains["a"]["x"].upper) == (
        old["net"],
        old["clip"],
        10,
    )
