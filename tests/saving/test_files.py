"""Damaged files, and saving that fails."""

import json
import os
import pickle
import struct
import subprocess
import sys
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cautious
from cautious._persistence import archive, models

from .examples import behaviour
from .test_models import KEPT, MODELS

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals, limits and links")


def sealed(data):
    return bytes(data[:-4]) + struct.pack("<I", zlib.crc32(data[:-4]))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "damaged.cautious"


@given(st.sampled_from(KEPT), st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_file_that_is_cut_altered_or_extended_is_refused(scratch, path, where, flip):
    data = path.read_bytes()
    at = int(where * len(data))
    for spoiled in (data[:at], data[:at] + bytes([data[at] ^ flip]) + data[at + 1 :], data + b"\n"):
        scratch.write_bytes(spoiled)
        with pytest.raises(ValueError, match=r"damaged\.cautious: it (is|has the newer)"):
            cautious.load(scratch)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(KEPT), st.floats(0, 1, exclude_max=True), st.binary(min_size=1, max_size=8))
def test_nonsense_under_a_good_checksum_is_refused_or_harmless(scratch, path, where, junk):
    data = bytearray(path.read_bytes())
    at = int(where * (len(data) - 12))
    data[at : at + len(junk)] = junk
    scratch.write_bytes(sealed(data))
    try:
        model = cautious.load(scratch)
    except ValueError as error:
        assert "cannot load" in str(error)
        return
    with suppress(ValueError, LookupError, ArithmeticError):  # any other error, or a crash, fails
        assert behaviour(model)


def rewritten(path, to, change):
    version, arrays = archive.read(path)
    description = json.loads(arrays["description"].tobytes())
    change(arrays, description)
    archive.write(to, arrays | {"description": models.as_bytes(json.dumps(description))})
    data = bytearray(to.read_bytes())
    data[8] = version
    to.write_bytes(sealed(data))
    return to


def kept(name, version=archive.VERSION):
    return [path for path in KEPT if path.stem == name][version - 1]


def test_what_is_newer_says_so(scratch):
    data = bytearray(KEPT[0].read_bytes())
    data[8] = archive.VERSION + 1
    scratch.write_bytes(sealed(data))
    with pytest.raises(ValueError, match=r"newer format .* upgrade"):
        cautious.load(scratch)
    with pytest.raises(ValueError, match="no model 'Forest'; upgrade"):
        cautious.load(
            rewritten(KEPT[0], scratch, lambda a, _: a.update(kind=models.as_bytes("Forest")))
        )
    text, older = kept("TextClassifier"), kept("TextClassifier", 1)
    with pytest.raises(ValueError, match="tokenizer is unknown"):
        cautious.load(rewritten(text, scratch, lambda _, d: d.update(tokenizer=99)))
    with pytest.warns(UnicodeWarning, match=r"Unicode 99\.0\.0"):
        cautious.load(rewritten(older, scratch, lambda _, d: d.update(unicode="99.0.0")))


@pytest.mark.parametrize(
    ("version", "name", "array", "value"),
    [
        (1, "MaxI", "column_of", -5),
        (1, "MaxI", "column_of", 1),
        (1, "MaxI", "cells", np.nan),
        (1, "MaxI", "shape", 2**31),
        (1, "AROW", "counters", 2**63 - 1),
        (1, "TextClassifier", "pace.unit", 0),
        (1, "TextClassifier", "budget.n_placed", -1),
        (2, "MaxI", "column_of", -5),
        (2, "TextClassifier", "unit", 0),
        (2, "TextClassifier", "n_ranked", -1),
    ],
)
def test_arrays_that_would_mislead_compiled_code_are_refused(scratch, version, name, array, value):
    def spoil(arrays, _):
        arrays[array] = np.full_like(arrays[array], value)

    with pytest.raises(ValueError, match="damaged"):
        cautious.load(rewritten(kept(name, version), scratch, spoil))


def test_loading_runs_no_code(scratch):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(scratch.with_name("ran")),)

    scratch.write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ValueError, match="not a model saved by cautious"):
        cautious.load(scratch)
    with pytest.raises(ValueError, match="damaged"):
        cautious.load(
            rewritten(KEPT[0], scratch, lambda _, d: d.update(learned={"os.mkdir": ["ran"]}))
        )
    assert not scratch.with_name("ran").exists()


SAVE = """
import cautious, os, resource, signal, sys
model = cautious.load(sys.argv[1])
if sys.argv[3] == "kill":
    os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
else:
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
model.save(sys.argv[2])
"""


@posix
@pytest.mark.parametrize("fault", ["kill", "full"])
def test_a_kill_or_a_full_disk_leaves_the_previous_file_whole(tmp_path, fault):
    MODELS["MaxI"].save(path := tmp_path / "model")
    before = path.read_bytes()
    command = [sys.executable, "-c", SAVE, kept("TextClassifier"), path, fault]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode and path.read_bytes() == before
    if fault == "full":
        assert "File too large" in result.stderr and list(tmp_path.iterdir()) == [path]


@posix
def test_saving_keeps_a_link_and_permissions_and_names_a_missing_folder(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    MODELS["MaxI"].save(link)
    assert (
        link.is_symlink() and real.stat().st_mode & 0o777 == 0o600 and cautious.load(real).n_seen_
    )
    with pytest.raises(FileNotFoundError, match="nowhere/model'"):
        MODELS["MaxI"].save(tmp_path / "nowhere" / "model")


def test_a_target_that_another_program_holds_keeps_the_work_beside_it(tmp_path, monkeypatch):
    def refuse(source, _):
        raise PermissionError(13, "Access is denied", str(source))

    (path := tmp_path / "model.bin").write_text("old")
    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(PermissionError, match=r"open in another program.*model-\w+\.bin"):
        MODELS["MaxI"].save(path)
    (kept,) = {*tmp_path.iterdir()} - {path}
    assert path.read_text() == "old" and cautious.load(kept).n_seen_
    kept.unlink()
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=r"model\.bin"):
        MODELS["MaxI"].save(path)
    assert [*tmp_path.iterdir()] == [path]
