"""Carries out the Dockerfile's last stage without Docker, in a clean virtual environment.

    python tests/deploy/stage_image.py [--extra gpu] [FOLDER]

It needs a package registry and starts no Ray. The folder stands for the image's root, and
tests/services/test_image_serves_a_search.py starts a cluster from it. The `system` stage, which adds Debian
packages and a user, is left out.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import venv
from pathlib import Path

from docker.utils import exclude_paths
from dockerfile_parse import DockerfileParser

CHECKOUT = Path(__file__).parents[2]
# Marks the folder as ours. It gets the image's ENV once every step has passed.
RECORD = "image.json"


def context():
    """The files that COPY can see."""
    lines = (CHECKOUT / ".dockerignore").read_text().splitlines()
    paths = exclude_paths(str(CHECKOUT), [line for line in lines if not line.startswith("#")])
    return [path for path in map(Path, paths - {".dockerignore"}) if (CHECKOUT / path).is_file()]


def copy(sources, destination):
    files = context()
    for source in map(Path, sources):
        matches = [file for file in files if file.is_relative_to(source)]
        if not matches:
            raise SystemExit(f"COPY {source}: there is no such file, or .dockerignore leaves it out.")
        for file in matches:
            target = destination / (file.name if file == source else file.relative_to(source))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / file, target)


def stage(root, extra):
    if (root / RECORD).exists():
        shutil.rmtree(root)
    root.mkdir(parents=True)
    (root / RECORD).touch()
    venv.create(root / "usr/local", symlinks=True, with_pip=True)
    path = f"{root}/usr/local/bin:/usr/bin:/bin"
    # The caller's settings for reaching a registry stay, but nothing that brings in its packages.
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    env |= {"PATH": path, "EXTRA": extra}

    dockerfile = DockerfileParser(str(CHECKOUT / "deploy/Dockerfile"))
    steps = [(step["instruction"], step["value"]) for step in dockerfile.structure]
    last_stage = max(index for index, (verb, _) in enumerate(steps) if verb == "FROM")
    folder = root
    for verb, value in steps[last_stage + 1 :]:
        if verb == "WORKDIR":
            folder = root / value.lstrip("/")
            folder.mkdir(parents=True, exist_ok=True)
        elif verb == "COPY":
            *sources, destination = value.split()
            copy(sources, folder / destination)
        elif verb == "RUN":
            command = re.sub(r"^--mount=type=cache\S*", "", value)
            subprocess.run(["sh", "-xc", command], cwd=folder, env=env, check=True)
        elif verb not in ("ARG", "CMD", "COMMENT", "ENV", "USER"):
            raise SystemExit(f"This script cannot carry out {verb}.")
    subprocess.run(["pip", "check"], env=env, check=True)
    inside = {name: re.sub("^/", f"{root}/", value) for name, value in dockerfile.envs.items()}
    (root / RECORD).write_text(json.dumps({**inside, "PATH": path}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=CHECKOUT / ".venv-image")
    parser.add_argument("--extra", default="", help="the build argument EXTRA")
    arguments = parser.parse_args()
    stage(arguments.folder.absolute(), arguments.extra)
