"""Fuzz `cautious.load`, past its checksum. It may raise only ValueError, and no model may crash."""

import shutil
import struct
import sys
import tempfile
import warnings
import zlib
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np
import sklearn.base  # noqa: F401  (not ours to instrument)

with atheris.instrument_imports(include=["cautious"]):
    import cautious
    import cautious._loading

from tests.saving.examples import Y, documents, graph

GRAPH = graph(20)
MAX_ITERATIONS = 1000


def n_iterations(model: object) -> int:
    """Return how long a graph model's inference would run. A valid file may ask for hours."""
    inference = model.to_state()["learned"]["inference"]
    return inference.get("loop", {}).get("n_iter", 0)


def use(model: object) -> None:
    if hasattr(model, "run"):
        model.run(documents(model)[:5], [*Y[:4], "new"])
        model.predict(documents(model)[:2])
        model.decide(documents(model)[0])
    elif n_iterations(model) < MAX_ITERATIONS:
        model.predict(GRAPH, {"n0": model.classes_[0]})


def main() -> None:
    for seed in Path("tests/saving").glob("format-*/*.cautious"):
        shutil.copy(seed, Path(sys.argv[1], f"{seed.parent.name}-{seed.name}"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")

        def test_one_input(data: bytes) -> None:
            # The size in the header and the checksum are made right, so that the content is read.
            sized = data[:16] + struct.pack("<Q", len(data)) + data[24:-4]
            path.write_bytes(sized + struct.pack("<I", zlib.crc32(sized)))
            try:
                model = cautious.load(path)
            except ValueError:
                return
            with suppress(Exception), np.errstate(all="ignore"):
                use(model)

        warnings.simplefilter("ignore")
        atheris.Setup(sys.argv, test_one_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
