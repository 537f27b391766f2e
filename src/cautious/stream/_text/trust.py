"""Between a text model and `_selective`: its policy, its outcomes, and the verdict on a batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._features.counts import Batch
from ..._selective.assessment import warn_if_unshown
from ..._selective.cuts import find_cuts
from ..._selective.decision import Decision
from ..._selective.history import Policy
from ..._selective.targets import Targets
from ...kernels._cuts import GUESS, REASONS, TRUSTED, Cuts
from ...kernels._reference import TextLearner
from ...kernels._structures import Array, Floats, Int32s, Int64s, Outcome
from .memory import TextMemory

#: Checks to keep: enough to know a 5% error to half a point, and few enough to follow the learning.
_MAX_CHECKS, _MIN_CHECKS, _BYTES_A_CHECK = 2000, 128, 1024
_MAX_OLDER, _BYTES_AN_OLDER = 9000, 8192  # and older ones, so that each class has its own
_MAX_ENTRIES, _MIN_ENTRIES = 4096, 128  # a review takes as long as about a hundred short texts


def policy_of(targets: Targets, budget: float, audited: float, max_memory: int) -> Policy:
    n_checks = min(max(max_memory // _BYTES_A_CHECK, _MIN_CHECKS), _MAX_CHECKS)
    n_older = min(max_memory // _BYTES_AN_OLDER, _MAX_OLDER)
    n_entries = min(max(max_memory // _BYTES_AN_OLDER, _MIN_ENTRIES), _MAX_ENTRIES)
    return Policy(targets, budget * audited if budget < 1 else 1.0, n_checks, n_older, n_entries)


class Scored(NamedTuple):
    """All that is found of some rows before any cut, so whatever rows they are judged with."""

    labels: Array
    confidence: Floats
    probabilities: Floats  # by class number
    guesses: Array  # of GUESS: one a row, or one for each of a tagger's calls
    rows: Int64s  # of each guess

    def reasons(self, cuts: Cuts) -> tuple[Array, Array]:
        """Positions in REASONS: each guess's, and each row's gravest."""
        own = cuts.reasons(self.guesses, self.probabilities)
        gravest = np.full(len(self.labels), len(REASONS))
        np.minimum.at(gravest, self.rows[own != TRUSTED], own[own != TRUSTED])
        return own, gravest % len(REASONS)


def cuts_for(memory: TextMemory, policy: Policy, traffic: Array) -> Cuts:
    """Those for a batch, whose guesses are the traffic."""
    policy.targets.check_classes(memory.index)
    if not policy.targets.any:
        return Cuts()
    evidence = memory.monitor.up_to_date().evidence(policy, traffic)
    cuts = find_cuts(evidence, policy.targets, memory.index)
    warn_if_unshown(cuts, memory.labels)
    return cuts


def judge(
    memory: TextMemory,
    learner: TextLearner,
    batch: Batch,
    policy: Policy,
    probabilities: Floats | None,
) -> tuple[Int32s, Array]:
    """Each row's best class and its position in REASONS. `probabilities` is filled in."""
    guesses = np.empty(batch.n_rows, GUESS)
    best = learner.score(batch.documents, probabilities, guesses)
    return best, cuts_for(memory, policy, guesses).reasons(guesses, probabilities)


def checked(decision: Decision) -> Decision:
    weight, uncertainty = decision.audit_weight, decision.uncertainty
    if weight and not (1 <= weight <= 1e30 and 0 <= uncertainty <= 1):
        raise ValueError("decision has an audit_weight or uncertainty that no TextClassifier gives")
    return decision


def outcome_of(decision: Decision, labels: Sequence[Any], index: dict[Any, int]) -> Outcome:
    guess, given = decision.label, 0.0
    if (is_wrong := guess not in labels) and labels[0] in decision.classes[: len(decision.scores)]:
        given = decision.scores[decision.classes.index(labels[0])]
    return Outcome(
        decision.audit_weight,
        decision.uncertainty,
        is_wrong,
        not decision.abstain,
        index.get(guess, -1),
        given if 0 <= given <= 1 else 0.0,
    )
