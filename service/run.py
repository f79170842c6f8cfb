"""One run, from any process, while it goes on and afterwards."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..trainables.errors import InputError
from .errors import RunFailed
from .listing import flattened
from .records import Candidate
from .specs.values import unpack
from .store.journal import to_history
from .store.lease import LEASE_SECONDS, SILENT
from .store.status import Status

if TYPE_CHECKING:
    import pandas as pd

    from .client import Client
    from .model import Model


class Document(dict[str, Any]):
    """A JSON object whose keys are also attributes."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(key)
        return Document(self[key]) if isinstance(self[key], dict) else self[key]


class Run:
    """A handle on a stored run. Every call reads the store afresh.

    Example:
        run = Client().get("pond")
        print(run.wait().trials().sort_values("loss").head())
    """

    def __init__(self, client: "Client", name: str) -> None:
        self.name = name
        self._client = client

    def __repr__(self) -> str:
        return f"Run({self.name!r})"

    def status(self) -> Document:
        """How it stands: `status`, `message`, `candidates`, `best_loss`, `seconds_left` and more."""
        return Document(self._client.store.status(self.name))

    def best(self) -> Document:
        """The result so far. `config` is None until a candidate has been trained."""
        result = self._client.store.result(self.name)
        return Document(unpack(result))

    def spec(self) -> dict[str, Any]:
        """The spec as stored."""
        return unpack(self._client.store.describe(self.name)["spec"])

    def history(self) -> list[Candidate | dict[str, Any]]:
        """Candidates and exchanges, in the order in which they ended."""
        return to_history(**self._client.store.journal(self.name))

    def candidates(self) -> list[Candidate]:
        return [entry for entry in self.history() if isinstance(entry, Candidate)]

    def exchanges(self) -> list[dict[str, Any]]:
        return [entry for entry in self.history() if not isinstance(entry, Candidate)]

    def trials(self) -> "pd.DataFrame":
        """One row a candidate. Its `config` is a dict, and also a column for each key, as `config.units`.

        Each reported metric has a column of its name. One of evotune's own that it displaces, such as
        `error`, becomes `candidate.error`.
        """
        import pandas as pd

        candidates = self.candidates()
        table = pd.DataFrame(map(vars, candidates), columns=list(Candidate.__dataclass_fields__))
        for column in ("started", "finished"):
            table[column] = pd.to_datetime(table[column], utc=True)
        configs = pd.DataFrame([flattened(each.config, "config.") for each in candidates], index=table.index)
        metrics = pd.DataFrame(
            [each.details.get("metrics", {}) for each in candidates], table.index, dtype=float
        )
        metrics = metrics.rename(
            columns={name: f"metrics.{name}" for name in ("id", "status", "config", *configs)}
        )
        table = table.astype({"loss": float}).drop(columns="origin")
        # A bare number is filed under `loss` even where it is maximised, and that column is its negative.
        if "loss" in metrics and metrics.loss.abs().equals(table.loss.abs()):
            same = metrics.loss.equals(table.loss)
            metrics = metrics.drop(columns="loss") if same else metrics.rename(columns={"loss": "score"})
        displaced = {name: f"candidate.{name}" for name in metrics}
        return pd.concat([table.rename(columns=displaced), metrics, configs], axis=1)

    def front(self) -> "pd.DataFrame":
        """The rows of `trials` that are Pareto-optimal, the best in the first metric first.

        With one metric, that is the best alone. With repeats, the scores are their means.
        """
        best = self.best()
        if best.kind != "tune":
            raise InputError(f"Run {self.name} is of kind {best.kind}. Only a tune run has a front.")
        scores = {best.metric: best.score} if best.get("id") else {}
        members = best.get("front") or ([{"id": best.id, "scores": scores}] if scores else [])
        table = self.trials().set_index("id", drop=False).loc[[member["id"] for member in members]]
        for member in members:
            for name, score in member["scores"].items():
                bare = name == "loss" and "score" in table and "candidate.loss" not in table
                table.loc[member["id"], "score" if bare else name] = score
        return table.reset_index(drop=True)

    def read(self, file: str) -> bytes | None:
        """One of the run's files, or None if it has no such file."""
        return self._client.store.read(self.name, file)

    def model(self) -> "Model":
        """The forecaster. While the run goes on, the best so far."""
        content = self.read("model.npz")
        if content is None:
            status = self.status()
            reason = f"it is {status.status}, with {status.candidates} candidates trained"
            if status.kind == "tune":
                reason = "it tunes your own code. `evotune export` gives what the best candidate saved"
            raise InputError(f"Run {self.name} has no forecaster: {reason}.")
        from .model import load_model

        return load_model(content)

    def refit(self, data: "pd.DataFrame | str | Path") -> "Run":
        """Train a search's delivered configs on other data, in this process. If it fails, the model stays."""
        from .experiments.search.refit import refit

        refit(self, self._client.store, data)
        return self

    def export(self, folder: str | Path, candidate: str | None = None) -> None:
        """Write the model into a folder, for use without evotune.

        For your own code, that is what the best candidate saved, or the one named.
        """
        if (spec := self.spec())["kind"] != "tune":
            if candidate:
                raise InputError(f"Run {self.name} exports its one model. Drop --candidate.")
            self.model().export(Path(folder))
            return
        from .experiments.tune.export import KERAS_FILE, export
        from .experiments.tune.result import TuneResult

        result = TuneResult.of(self.best())

        def artifact(id: str) -> bytes | None:
            delivered = self.read(KERAS_FILE) if spec["builder"] and result and id == result.id else None
            if (content := delivered or self._client.store.artifact(self.name, id)) or not spec.get(
                "repeats"
            ):
                return content
            # A winner whose first run looked poor has the files of its first repeat.
            runs = {
                each.id: (each.origin["values"], each.epochs, each.origin["repeat"])
                for each in self.candidates()
            }
            twin = next((other for other in runs if id in runs and runs[other] == (*runs[id][:2], 1)), None)
            return self._client.store.artifact(self.name, twin) if twin else None

        export(result, artifact, bool(spec["builder"]), Path(folder), candidate)

    def report(self) -> str:
        """A self-contained HTML page."""
        from .report.page import render_report

        return render_report(self)

    def logs(self, follow: bool = False, candidate: str | None = None) -> Iterator[str]:
        """The log's lines; with `follow`, as they come, until the run ends.

        With `candidate`, what that one printed and its traceback, once it has ended.
        """
        if candidate is None:
            return self._log(follow)
        while follow and any(c.id == candidate and c.status == "running" for c in self.candidates()):
            time.sleep(1)
        return iter(self._client.store.output(self.name, candidate).splitlines())

    def _log(self, follow: bool) -> Iterator[str]:
        for _, lines in self.watch():
            yield from lines
            if not follow:
                return

    def watch(self, latest_attempt: bool = False, patient: bool = True) -> Iterator[tuple[Status, list[str]]]:
        """The status and the log's new lines, again and again until the run ends.

        A driver that falls silent may only be asleep. If `patient`, it is given time to wake.
        """
        store, shown, silent_polls, was_active = self._client.store, 0, 0, False
        while True:
            document, lines = store.watch(self.name)
            status = Status.from_json(document)
            silent_polls = silent_polls + 1 if status.message == SILENT else 0
            if patient and silent_polls:
                alive = status.driver.is_alive(since=status.heartbeat)
                # Counted in polls, since this process may have slept too.
                grace = was_active and silent_polls * store.poll_seconds < LEASE_SECONDS
                if alive or (alive is None and grace):
                    status = replace(
                        status, status="waiting", message="its driver is silent, and may be asleep"
                    )
            was_active = status.active
            yield status, [line for by, line in lines[shown:] if by == status.attempt or not latest_attempt]
            shown = max(shown, len(lines))
            if not status.active:
                return
            time.sleep(store.poll_seconds)

    def wait(self, timeout: float | None = None) -> "Run":
        """Block until the run ends. Raises `RunFailed` if it failed or was interrupted."""
        state = self._end(timeout)
        if state.status == "failed":
            raise RunFailed(f"Run {self.name} failed. {state.message}")
        if state.status == "interrupted":
            raise RunFailed(
                f"Run {self.name} was interrupted: {state.message}. "
                f"Resume it to go on from its {state.counts.candidates} candidates."
            )
        return self

    def stop(self, now: bool = False, wait: bool = True) -> "Run":
        """Start no more candidates, and deliver the result. With `now`, drop the running ones and end."""
        self._client.store.request_stop(self.name, now)
        if wait:
            self._end(None, patient=False)
        return self

    def resume(self, budget: str | float | None = None, trials: int | None = None, **resources: Any) -> "Run":
        """Go on, for `budget` more time or up to `trials` candidates in all."""
        return self._client.resume(self.name, budget, trials, **resources)

    def delete(self) -> None:
        """Remove a run that has ended, with all its files."""
        self._client.store.delete(self.name)

    def _end(self, timeout: float | None, patient: bool = True) -> Status:
        began = time.monotonic()
        for state, _ in self.watch(patient=patient):
            if not state.active:
                return state
            if timeout is not None and time.monotonic() - began > timeout:
                break
        raise TimeoutError(f"Run {self.name} is still going after {timeout} s.")
