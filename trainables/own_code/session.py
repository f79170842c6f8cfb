"""A Tune session around a user's function, so that `ray.tune.report` and `get_checkpoint` work in it.

Tune's own function trainable serves the session, but the user's function stays on the worker's main thread.
"""

import copy
import logging
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.result import AUTO_RESULT_KEYS, DONE, RESULT_DUPLICATE, SHOULD_CHECKPOINT
from ray.tune.trainable import wrap_function

from .rounds import CHECKPOINT, Rounds

_TUNES_OWN = {*AUTO_RESULT_KEYS, DONE, SHOULD_CHECKPOINT}


@cache
def _storage(root: Path) -> Any:
    """Where Tune copies checkpoints to. On this node, so that a cluster needs no shared disk."""
    # A line for every copy would bury the function's own output.
    for name in ("ray.train", "ray.tune.trainable"):
        logging.getLogger(name).setLevel(logging.WARNING)
    return tune.Experiment(root.name, tune.Trainable, storage_path=str(root)).storage


class ParentCheckpoint(tune.Checkpoint):
    """Notes whether it was opened. A function that only saves checkpoints starts again from nothing."""

    opened = False

    def __getattribute__(self, name: str) -> Any:
        if name == "path":
            self.opened = True
        return super().__getattribute__(name)


class Session:
    """Passes a function's reports to `rounds`, and ends it with `SystemExit` once it has trained enough."""

    def __init__(self, rounds: Rounds, parent: Path | None, first_epoch: int) -> None:
        self._rounds, self._first_epoch = rounds, first_epoch
        self._parent = ParentCheckpoint(str(parent)) if parent else None
        # The folder of the last checkpoint.
        self.checkpoint: Path | None = None
        self.stopped = False
        self._error: Exception | None = None

    @property
    def continued(self) -> bool:
        return bool(self._parent and self._parent.opened)

    def add(self, report: Any) -> None:
        self._rounds.inherited = self._first_epoch if self.continued else 0
        self._rounds.add(report)

    @contextmanager
    def open(self, id: str, scratch: Path, trial_folder: Path) -> Iterator[None]:
        if not ray.is_initialized():
            yield
            return
        # Otherwise Tune would move the process, and refuse the function any Ray task of its own.
        os.environ.update(RAY_CHDIR_TO_TRIAL_DIR="0", TUNE_DISABLE_RESOURCE_CHECKS="1")
        storage = copy.copy(_storage(scratch.parent))
        storage.trial_dir_name = id
        # So that `get_trial_dir` is the folder whose files are kept.
        link = Path(storage.trial_working_directory)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(trial_folder)
        returned = threading.Event()

        def stand_in(config: dict[str, Any]) -> None:
            returned.wait()
            if self.stopped:
                raise SystemExit(0)

        named = type("Trial", (wrap_function(stand_in),), {"trial_id": id, "trial_name": id})
        trainable = named(storage=storage)
        if self._parent:
            trainable.restore(self._parent)
            self._parent.opened = False
        listener = threading.Thread(target=self._listen, args=(trainable, storage), daemon=True)
        listener.start()
        try:
            yield
        except SystemExit:
            if not self.stopped:
                raise
        finally:
            returned.set()
            listener.join()
            link.unlink()
            self.checkpoint = self.checkpoint and self.checkpoint.rename(scratch / CHECKPOINT)
            shutil.rmtree(storage.trial_fs_path, ignore_errors=True)
        if self._error:
            raise self._error

    def _listen(self, trainable: Any, storage: Any) -> None:
        try:
            while RESULT_DUPLICATE not in (result := trainable.step()):
                self.add({name: value for name, value in result.items() if name not in _TUNES_OWN})
                if result.get(SHOULD_CHECKPOINT):
                    if self.checkpoint:
                        shutil.rmtree(self.checkpoint)
                    self.checkpoint = Path(storage.checkpoint_fs_path)
                    self._rounds.checkpointed = self._rounds.count
                if self._rounds.enough or result.get(DONE):
                    break
        except Exception as error:
            self._error = error
        self.stopped = True
        trainable.stop()
