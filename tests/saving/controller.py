"""A `RiskController`. ``python -m tests.saving.controller FOLDER`` writes the kept file."""

import json
import sys
from pathlib import Path

import numpy as np

from cautious.selective import RiskController

CLASSES = ["red", "green", "blue"]
N_CALIBRATION = 600
ROWS = np.arange(N_CALIBRATION + 30)
CODES = ROWS % 3
# Plain arithmetic, since NumPy may change what its generators draw.
SCORES = 1 + np.outer(ROWS + 1, [37, 59, 83]) % 101 + 60 * (CODES[:, None] == np.arange(3))
PROBABILITIES = SCORES / SCORES.sum(axis=1, keepdims=True)


def calibrated():
    """Return a controller with every kind of target, and samples of unequal weight."""
    controller = RiskController(
        max_error=0.1, max_class_error={"red": 0.08}, max_miss={"blue": 0.06}, assurance=0.8
    )
    rows = ROWS[:N_CALIBRATION]
    y = [CLASSES[code] for code in CODES[rows]]
    return controller.calibrate(PROBABILITIES[rows], y, classes=CLASSES, sample_weight=1 + rows % 2)


def decisions(controller):
    """Return what a controller makes of new rows, as JSON data."""
    probabilities = PROBABILITIES[N_CALIBRATION:]
    assessment = controller.assess(probabilities)
    shortlists = [" ".join(labels) for labels in controller.shortlist(probabilities, 0.9)]
    facts = [
        repr(controller),
        controller.classes_,
        assessment.labels,
        assessment.confidence,
        assessment.abstained,
        assessment.reasons,
        shortlists,
    ]
    return [np.asarray(fact).tolist() for fact in facts]


if __name__ == "__main__":
    folder = Path(sys.argv[1], "controller")
    folder.mkdir(exist_ok=True)
    controller = calibrated()
    controller.save(folder / "RiskController.cautious")
    expected = {"RiskController": decisions(controller)}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
