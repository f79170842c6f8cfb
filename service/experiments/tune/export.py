"""Hands back what a candidate saved. Nothing in it is loaded."""

import zipfile
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

from ....trainables.errors import InputError
from ....trainables.own_code.rounds import CHECKPOINT, FILES
from .result import KEPT, TuneResult

KERAS_FILE = "model.keras"


def export(
    result: TuneResult | None,
    artifact: Callable[[str], bytes | None],
    keras: bool,
    folder: Path,
    candidate: str | None,
) -> None:
    """One candidate's files; or the best's, with those of each member of a front under front/ID."""
    if not (id := candidate or (result and result.id)):
        raise InputError("The run has no best candidate, so there is nothing to export.")
    if (content := artifact(id)) is None:
        raise InputError(
            f"The run holds no files of {id}. It keeps what the {KEPT} best candidates and the front "
            "saved in $EVOTUNE_TRIAL_DIR, and their Tune checkpoints."
        )
    _write(content, keras, folder)
    for member in (result and not candidate and result.front) or []:
        if content := artifact(member.id):
            _write(content, keras, folder / "front" / member.id)


def _write(content: bytes, keras: bool, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if keras:
        (folder / KERAS_FILE).write_bytes(content)
        return
    with zipfile.ZipFile(BytesIO(content)) as archive:
        # A checkpoint goes into a folder of its own only beside other files.
        top = FILES if any(name.startswith(f"{FILES}/") for name in archive.namelist()) else CHECKPOINT
        for member in archive.infolist():
            member.filename = member.filename.removeprefix(f"{top}/")
            archive.extract(member, folder)
