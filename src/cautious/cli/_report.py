"""The file of `--report`."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .. import plots
from .._io.outputs import writing
from .._utils.messages import printable
from ._summary import Check

_KINDS = ".html", ".htm", ".png", ".pdf", ".svg"
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>cautious report</title>
<style>body {{ font-family: sans-serif; margin: 2em }} img {{ max-width: 100% }}</style>
<h1>cautious report</h1>
<pre>{summary}</pre>
<img alt="Plots of how well the model does" src="data:image/svg+xml;base64,{picture}">
</html>
"""


def check_name(path: str) -> None:
    if Path(path).suffix.lower() not in _KINDS:
        raise ValueError(f"{path}: the name of a report ends in .html, .png, .pdf or .svg")


def draw(
    path: str,
    summary: Sequence[str],
    checks: Sequence[Check],
    curve: Sequence[tuple[int, bool]],
    max_error: float | None,
    *more: Callable[..., Any],
    has_probabilities: bool,
) -> None:
    """`curve` has the labels used for each of some guesses, and whether it was right."""
    import matplotlib  # after plots, whose error says how to install it
    from matplotlib.figure import Figure

    panels = list(more)
    if curve:
        panels.insert(0, partial(plots.learning_curve, *zip(*curve, strict=True)))
    if checks:
        labels, guesses, confidence, _ = zip(*checks, strict=True)
        right = [check.is_right for check in checks]
        panels[:0] = [
            partial(plots.error_coverage, confidence, right, max_error=max_error),
            *[partial(plots.calibration, confidence, right)] * has_probabilities,
            partial(plots.confusion, labels, guesses),
        ]
    if not panels:
        raise ValueError(f"{path}: a report needs some labelled rows to check guesses against")
    n_rows = (len(panels) + 1) // 2
    figure = Figure((12, 4.8 * n_rows), layout="constrained")
    for place, panel in enumerate(panels, 1):
        panel(ax=figure.add_subplot(n_rows, 2, place))

    kind, picture = Path(path).suffix.lower()[1:], io.BytesIO()
    is_page = kind.startswith("htm")
    # In SVG, text stays text, so the reader's fonts draw the scripts that matplotlib's lack.
    with (
        matplotlib.rc_context({"svg.fonttype": "none"}),
        warnings.catch_warnings(record=True) as seen,
    ):
        figure.savefig(picture, format="svg" if is_page else kind)
    if kind in ("png", "pdf") and any("Glyph" in str(warning.message) for warning in seen):
        warnings.warn("the plots' font lacks some labels' letters; .html shows them", stacklevel=1)
    content = picture.getvalue()
    if is_page:
        text = html.escape("\n".join(map(printable, summary)))
        content = _PAGE.format(summary=text, picture=base64.b64encode(content).decode()).encode()
    with writing(path) as file:
        file.write(content)
