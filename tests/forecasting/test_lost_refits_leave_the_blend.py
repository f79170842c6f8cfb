import pytest
from evotune.service.model import load_model
from evotune.trainables.archive import unpack
from evotune.trainables.forecaster.workload import Deliver
from evotune.trainables.work import Task


@pytest.fixture(scope="module")
def order(searched):
    return searched.cohorts[-1].tasks[0].payload


@pytest.fixture(autouse=True)
def quickly(without_importance):
    with without_importance():
        yield


def delivered(searched, finalists, test, final):
    order = Deliver(finalists, {"test": test, "final": final}, seed=0)
    (outcome,) = searched.workload.run([Task("deliver", {}, order)])
    return outcome.details, load_model(unpack(outcome.artifact)[1]["model"].tobytes())


def test_a_whole_delivery_loses_none(searched):
    assert (searched.summary["lost_refits"], searched.summary["networks"]) == (0, 3)


@pytest.mark.parametrize("rows", ["test", "final"])
def test_with_no_networks_on_some_rows_the_blend_gives_them_no_weight(searched, order, rows):
    details, model = delivered(searched, order.finalists, **order.refitted | {rows: []})
    assert (details["lost_refits"], details["shares"]["networks"], len(model.members)) == (3, 0, 0)
    assert details["validation"]["mse"] <= details["baselines"]["ridge"]["validation"]["mse"]


def test_a_finalist_that_lost_a_refit_counts_as_if_it_had_never_been_one(searched, order):
    test, final = order.refitted["test"], order.refitted["final"]
    details, model = delivered(searched, order.finalists, test, final[1:])
    lost = unpack(final[0])[0]["recipe"]
    others = [one for one in order.finalists if unpack(one)[0]["members"][0]["recipe"] != lost]
    expected, _ = delivered(searched, others, test[1:], final[1:])
    assert (details["lost_refits"], len(model.members)) == (1, 2)
    assert details == expected | {"lost_refits": 1}
    assert details["shares"] != searched.summary["shares"]
