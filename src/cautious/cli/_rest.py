"""`--rest`: only the rare cases are labelled, so less can be measured and promised."""

from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from .._io.labels import check_enough
from .._io.table import clean_label, quoted
from ._summary import FEWEST_CHECKS, Check


def rest_of(model: Any) -> Any:
    return getattr(model, "rest", None)


def set_rest(model: Any, options: Namespace) -> None:
    if options.rest is None:
        return
    if not (rest := clean_label(options.rest)):
        raise ValueError("--rest needs the name of a class, such as ok")
    if "rest" not in model.get_params():
        raise ValueError(f"--rest needs the default model of nodes, not {type(model).__name__}")
    if not options.load:
        model.set_params(rest=rest)
    elif model.rest is None or str(model.rest) != rest:
        raise ValueError(
            f"{options.load} was not fitted with --rest {quoted(rest)}; leave out --rest, or leave "
            "out --load to fit a new model"
        )


def classes_to_learn(file: str, labels: Collection[Any], model: Any) -> list[Any]:
    """Those of a file of nodes, and the rest. Too few are refused."""
    rest = rest_of(model)
    if [*labels] == [rest]:
        raise ValueError(
            f"{file}: every labelled row is {quoted(rest)}; --rest names the class of most blank "
            "rows, such as ok, and not the class to be found"
        )
    classes = [*labels, *[rest] * (bool(labels) and rest is not None and rest not in labels)]
    advice = " or, if most blank rows are of one other class, name it, as in --rest ok"
    check_enough(file, classes, advice=advice)
    return classes


def rarity(checks: Sequence[Check], rest: Any) -> tuple[list[float], list[bool]]:
    """A score that puts the rest last, and whether each label is of another class."""
    scores = [1 - c.confidence if c.guess == rest else c.confidence for c in checks]
    return scores, [rest not in check.labels for check in checks]


def describe_rest(checks: Sequence[Check], method: str, model: Any) -> list[str]:
    """In place of the accuracy. `checks` have drawn blank rows as the rest."""
    rest, (scores, is_rare) = quoted(model.rest), rarity(checks, model.rest)
    names = [name for name in model.classes_.tolist() if name != model.rest]
    rare = quoted(names[0]) if len(names) == 1 else "the labelled classes"
    lines = [f"Accuracy is not measured: blank rows were taken for {rest}, and some may not be"]
    if min(Counter(is_rare)[own] for own in (True, False)) >= FEWEST_CHECKS:
        others, own = np.array(scores)[~np.array(is_rare)], np.array(scores)[is_rare]
        found = np.mean(own > np.quantile(others, 0.95))
        lines += [
            f"Ranking: the top 5% of blank rows would hold {found:.0%} of {rare}; AUC "
            f"{roc_auc_score(is_rare, scores):.1%}",
            f"  from {len(own):,} labelled rows, {method}",
        ]
    return [
        *lines,
        "The probabilities rank well, but their level rests on a guess at the cases not known",
        "  so --max-error is no promise; --max-miss holds if the known cases are typical",
    ]
