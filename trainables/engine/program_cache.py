"""XLA's compiled programs, kept on disk so that other workers and later runs need not compile them again."""

import hashlib
import itertools
import os
import platform
import shutil
import sys
import tempfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

# Moves the cache, which is ~/.cache/evotune by default.
FOLDER = "EVOTUNE_CACHE"
MOST_BYTES = 512 * 2**20

_in_use: Path | None = None


def enable() -> None:
    """Call before TensorFlow is imported. A program that XLA cannot store fails, so when in doubt, don't."""
    global _in_use
    flags = os.environ.get("TF_XLA_FLAGS", "")
    if "persistent_cache" in flags:
        return
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "evotune"
    root = Path(os.environ.get(FOLDER) or usual).expanduser().absolute()
    with suppress(OSError):
        folder = root / f"xla-{_machine()}"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # It holds machine code, so nobody else may have written there.
        private = folder.stat().st_uid == os.getuid() and not folder.stat().st_mode & 0o022
        _trim(root)
        tempfile.TemporaryFile(dir=folder).close()
        if private and shutil.disk_usage(folder).free > MOST_BYTES:
            os.environ["TF_XLA_FLAGS"] = f"{flags} --tf_xla_persistent_cache_directory='{folder}'"
            _in_use = folder


def name_after(*identity: object) -> None:
    """Call as tracing begins. XLA's key holds TensorFlow's serial numbers, so they must follow from these."""
    if _in_use:
        first = int(hashlib.sha256(repr(identity).encode()).hexdigest()[:10], 16) * 10**6
        sys.modules["tensorflow.python.framework.ops"].uid = itertools.count(first).__next__  # pyright: ignore[reportAttributeAccessIssue]


def clear_if_suspect(error: BaseException) -> bool:
    """Empty the cache, once a worker, if it may have caused this error. Returns whether to try again."""
    global _in_use
    if _in_use is None or not type(error).__module__.startswith("tensorflow"):
        return False
    if type(error).__name__ == "ResourceExhaustedError" and str(_in_use) not in str(error):
        return False
    for file in _in_use.glob("*.pb"):
        with suppress(OSError):
            file.unlink()
    _in_use = None
    return True


def _machine() -> str:
    """What a program depends on but XLA's own key leaves out. Nodes may share a home folder."""
    import numpy as np

    features = [name for name, present in np._core._multiarray_umath.__cpu_features__.items() if present]  # pyright: ignore[reportAttributeAccessIssue]
    facts = [version("tensorflow"), os.environ.get("XLA_FLAGS"), platform.machine(), features]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _trim(root: Path) -> None:
    """Drop the oldest programs. Another worker may be doing the same."""
    with suppress(FileNotFoundError):
        files = sorted(root.glob("xla-*/*.pb"), key=lambda file: file.stat().st_mtime, reverse=True)
        kept = 0
        for file in files:
            kept += file.stat().st_size
            if kept > MOST_BYTES:
                file.unlink()
