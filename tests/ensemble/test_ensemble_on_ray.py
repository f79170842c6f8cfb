import json

from evotune.service import EnsembleSpec


def test_an_ensemble_cut_short_resumes_and_delivers(client, sales, done):
    options = done.spec.model_dump(exclude={"data"}) | {"trials": 10, "slots": 1}
    run = client.submit(EnsembleSpec(data=sales, **options)).wait()
    first = run.candidates()
    assert len(first) == 10 and run.best().members == 5

    run.resume(trials=24).wait()
    assert run.candidates()[:10] == first
    assert sorted(candidate.id for candidate in run.candidates()) == sorted(done.losses)
    best = run.best()
    assert best.members == 12 and best.test["rmse"] < best.baselines["persistence"]["rmse"]
    assert json.loads(run.read("report.json"))["summary"]["test"] == best["test"]
    assert len(run.model().members) == best.kept
