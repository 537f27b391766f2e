import csv
import io
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from cautious.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def refusal(self):
        """The one line that a refused input gets."""
        assert (self.status, self.out, self.err.count("\n")) == (1, "", 1), self
        return self.err


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for path in EXAMPLES.glob("*.csv"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(capsys):
    """Run the command in this process, after writing some files."""

    def command(line, **files):
        for name, content in files.items():
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Outcome(main(line.split()), *capsys.readouterr())

    return command
