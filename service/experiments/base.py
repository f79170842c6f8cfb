"""What the driver asks of every kind of experiment."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from ...trainables.work import Outcome, Task, Workload
from ..records import Candidate

if TYPE_CHECKING:
    from ray.tune import Callback


class RunContext(Protocol):
    """An experiment's view of its run. Only the driver touches the store."""

    def read(self, name: str) -> bytes | None:
        """One of the run's files, or None if there is no such file."""
        ...

    def write(self, name: str, content: bytes) -> None:
        """Replace one of the run's files, whole or not at all."""
        ...

    def artifact(self, candidate_id: str) -> bytes | None:
        """What a finished candidate left, unless it was dropped."""
        ...

    def record_exchange(self, exchange: dict[str, Any]) -> None:
        """Journal and log an elite exchange."""
        ...

    def log(self, line: str) -> None:
        """Tell the user something."""
        ...


@dataclass(frozen=True)
class Allowance:
    """What the run may still spend. None means no limit."""

    seconds: float | None
    # Less those that are running. Zero once the user has asked the run to stop.
    candidates: int | None
    slots: int
    # Bytes of GPU memory that a trial may use; None on a CPU.
    gpu_memory: int | None = None


@dataclass(frozen=True)
class Cohort:
    """The work of one Tune trial."""

    tasks: Sequence[Task]
    # One journal row a task. Closing steps have none, so a resumed run does them again.
    candidates: Sequence[Candidate] = field(default_factory=tuple)


class Experiment(ABC):
    """Decides what to train and what it all came to. Built in the driver as `Kind(spec, context)`."""

    def __init__(self, spec: Any, context: RunContext) -> None:
        self.spec = spec
        self.context = context

    @classmethod
    @abstractmethod
    def prepare(cls, spec: Any) -> dict[str, bytes]:
        """Check the input and return the run's input files by name. Runs in the caller, without Ray."""

    @abstractmethod
    def workload(self) -> Workload:
        """What every worker receives."""

    @abstractmethod
    def replay(self, history: Sequence[Candidate | dict[str, Any]]) -> None:
        """Take in the finished candidates and the exchanges of earlier attempts, in journal order."""

    @abstractmethod
    def next_cohort(self, allowance: Allowance) -> Cohort | None:
        """Work for a free slot. None waits for running trials or, if there are none, ends the run."""

    @abstractmethod
    def tell(self, outcome: Outcome, candidate: Candidate | None) -> None:
        """Take in a task's end, after it was journalled. A closing step has no candidate."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The JSON-safe result so far, which `evotune best` shows. Called often, so cheap."""

    def conclude(self) -> None:  # noqa: B027
        """Last work in the driver, once every trial has ended and before the last `summary`."""

    def planned(self) -> int | None:
        """How many candidates the run holds if the spec sets no `trials`; None if time alone ends it."""
        return None

    def describe_loss(self, loss: float) -> str:
        """A candidate's loss, as progress shows it."""
        return f"loss {loss:.5g}"

    def callbacks(self) -> list["Callback"]:
        """Tune callbacks to run with."""
        return []

    def needed_artifacts(self) -> set[str] | None:
        """The candidates whose artifacts must stay in the store; None keeps all."""
        return None
