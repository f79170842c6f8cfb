"""Options that several commands share."""

import shlex
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from ..client import Client
from ..run import Run

Name = Annotated[str, Parameter(help="The run's name.")]
Json = Annotated[bool, Parameter(help="Print one JSON document.")]
Detach = Annotated[bool, Parameter(help="Return at once, and leave the run going.")]


@Parameter(name="*", group="Where")
@dataclass(frozen=True, kw_only=True)
class Place:
    storage: Annotated[
        str | None, Parameter(help="Folder or S3 URI that holds the runs. By default, ~/.evotune/runs.")
    ] = None
    address: Annotated[str | None, Parameter(help="A Ray cluster's dashboard, such as http://head:8265.")] = (
        None
    )

    def client(self) -> Client:
        return Client(self.address, self.storage)

    def run(self, name: str) -> Run:
        return Run(self.client(), name)

    def flags(self) -> str:
        """What a suggested command needs to find the same run."""
        return "".join(f" --{key} {shlex.quote(value)}" for key, value in vars(self).items() if value)


HERE = Place()
