"""The options that `nodes`, `text` and `evaluate` share."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

from .._io.outputs import check_library, check_outputs
from .._io.sources import naming
from .._text.term_table import MIN_MEMORY
from ._graph_files import GraphFiles


def check_options(options: Namespace, *inputs: str | None) -> None:
    inputs = *inputs, getattr(options, "classes", None)
    if options.save == "-":
        raise ValueError("--save needs the name of a file")
    check_outputs(inputs, {"--save": options.save})  # which may well be the model that is loaded
    written = {"-o": options.output, "--report": options.report}
    check_outputs([*inputs, options.load, options.save], written)
    check_library(options.output)
    check_report(options)


def check_report(options: Namespace) -> None:
    if options.report:
        from . import _report  # matplotlib is slow to import, and an extra

        _report.check_name(options.report)


def fitted(model: Any, path: str) -> Any:
    if not model.__sklearn_is_fitted__():
        raise ValueError(f"{path} holds a model that is not fitted")
    return model


def settle_tags(options: Namespace, model: Any) -> None:
    """A saved tagger needs no --tags."""
    if options.tags and options.load and not model._capabilities.is_multilabel:
        raise ValueError(f"{options.load} holds {type(model).__name__}, so leave out --tags")
    options.tags = options.tags or model._capabilities.is_multilabel
    if options.tag_separator and not options.tags:
        raise ValueError("--tag-separator needs --tags")
    for name in ("algorithm", "max_class_error", "max_miss", "report", "suspects"):
        if options.tags and getattr(options, name, None) not in (None, "default"):
            raise ValueError(f"--{name.replace('_', '-')} is not for tags")


def set_memory(model: Any, options: Namespace) -> None:
    if options.max_memory is None:
        return
    if "max_memory" not in model.get_params():
        raise ValueError(
            f"--max-memory needs the default model of text, not {type(model).__name__}"
        )
    if options.max_memory < MIN_MEMORY:
        raise ValueError(f"--max-memory must be at least {MIN_MEMORY // 1024}K")
    model.set_params(max_memory=options.max_memory)


def graph_files(options: Namespace) -> GraphFiles:
    return GraphFiles(*(getattr(options, name) for name in GraphFiles._fields))


def draw_report(
    options: Namespace, model: Any, summary: Sequence[str], parts: Callable[[], Sequence[Any]]
) -> None:
    if options.report:
        from . import _report

        has_probabilities = hasattr(model, "predict_proba")
        _report.draw(options.report, summary, *parts(), has_probabilities=has_probabilities)


def save(model: Any, path: str) -> None:
    with naming(path):
        model.save(path)
