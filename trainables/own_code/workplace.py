"""A worker's copy of the user's files, and the processes that they start."""

import importlib.util
import io
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

# Set by a cluster that was started from someone's shell, to the names of that shell's variables.
SHELL_VARIABLES = "EVOTUNE_SHELL_VARIABLES"
# Those that describe the machine, and so stay.
_MACHINE = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|TZ|TMPDIR|VIRTUAL_ENV|\w+_NUM_THREADS|(HTTPS?|NO)_PROXY|\w+_CA_BUNDLE|"
    r"(PYTHON|(LC|LD|DYLD|XDG|SSL|CONDA|RAY|TUNE|EVOTUNE|CUDA|NVIDIA|TF|XLA)_)\w*",
    re.IGNORECASE,
)
# Python has loaded these before any script starts, so no file of the user's replaces them.
_LOADED_FIRST = {"abc", "codecs", "encodings", "io", "os", "site", "stat", *sys.builtin_module_names}
# Reads the id of each process group that starts. Its input ends with the worker, however that dies; it then
# ends the last group and removes the folder. It is left an orphan, since Ray kills a worker's children.
_GUARD = """exec 3<&0
(while read id; do group=$id; done <&3; [ -n "$group" ] && kill -9 -"$group"; rm -rf "$1") &"""


class Workplace:
    """`code` is a zip of the user's files."""

    def __init__(self, code: bytes, variables: Mapping[str, str]) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="evotune-", dir=Path.cwd()))
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "sh", self.root],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            bufsize=0,
        )
        self._guard.wait()
        self.folder = self.root / "code"
        self.folder.mkdir()
        zipfile.ZipFile(io.BytesIO(code)).extractall(self.folder)
        for name in os.environ.pop(SHELL_VARIABLES, "").split():
            if not _MACHINE.fullmatch(name):
                os.environ.pop(name, None)
        os.environ.update(variables)
        self._modules: dict[str, ModuleType] = {}

    def guard(self, group: int | None) -> None:
        """Name the process group that must not outlive this worker."""
        assert self._guard.stdin
        self._guard.stdin.write(f"{group or ''}\n".encode())

    def put_on_path(self, but: set[str]) -> None:
        """As beside a script, the user's modules win over others of their name, even ones in use here."""
        sys.path.insert(0, str(self.folder))
        files = [*self.folder.glob("*.py"), *(file.parent for file in self.folder.glob("*/__init__.py"))]
        own = {file.stem for file in files} - but - _LOADED_FIRST
        for name in [name for name in sys.modules if name.partition(".")[0] in own]:
            del sys.modules[name]

    def module(self, place: str) -> ModuleType:
        """From a module's name, or a file's. Whatever that file is called, it displaces no other module."""
        if not place.endswith(".py"):
            return importlib.import_module(place)
        if place not in self._modules:
            file = self.folder / place
            loaded = sys.modules.get(file.stem)
            if getattr(loaded, "__file__", None) == str(file):
                return sys.modules[file.stem]
            name = f"{file.stem}_" if loaded or file.stem in sys.stdlib_module_names else file.stem
            spec = importlib.util.spec_from_file_location(name, file)
            assert spec and spec.loader
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[name]
                raise
            self._modules[place] = module
        return self._modules[place]
