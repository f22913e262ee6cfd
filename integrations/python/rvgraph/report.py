"""What the compiler made of a network."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from ._library import check, constant


def written_by(write: Callable[[IO[bytes]], int]) -> str:
    """The text that a function of the library writes to a file."""
    with tempfile.TemporaryFile() as file:
        check(write(file))
        file.seek(0)
        return file.read().decode()


class Report:
    """Prints as text, and shows as a picture in a notebook if Graphviz is installed."""

    def __init__(self, explain: Callable[[int, IO[bytes]], int]) -> None:
        self._explain = explain

    def format(self, kind: str) -> str:
        """As `rvgraph explain --format`: "text", "json", "dot" or "asm"."""
        return written_by(partial(self._explain, constant("RVG_FORMAT_", kind)))

    @property
    def partitions(self) -> list[dict[str, Any]]:
        return list(json.loads(self.format("json"))["partitions"])

    @property
    def steps(self) -> list[dict[str, Any]]:
        """Of all partitions, in order. A loop is one step, with `steps` of its own."""
        return [step for partition in self.partitions for step in partition["steps"]]

    def __repr__(self) -> str:
        return self.format("text")

    def _repr_svg_(self) -> str | None:
        if not shutil.which("dot"):
            return None
        return subprocess.check_output(["dot", "-Tsvg"], input=self.format("dot"), encoding="utf-8")
