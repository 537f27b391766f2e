"""The policy behind a stream's journal: every so many entries, it sets the cuts anew."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from .._storage import schema
from ..kernels._cuts import (
    CHECK,
    COUNTDOWN,
    DOUBT,
    GUESS,
    MISTAKES,
    N_CHECKS,
    N_GUESSES,
    STRANGENESS,
    Cuts,
    Journal,
)
from ..kernels._structures import Array, Floats, Int64s
from .cuts import find_cuts
from .history import History, Policy, distinct
from .records import CHECKS, GUESSES, packed, records, unpacked
from .targets import Targets

#: Reviews are slow, so the period between them grows while all is calm. It starts this short
#: after an alarm, a new policy or a fit, whose rows may be unlike the traffic.
_SHORTEST, _LENGTHENING, _LONGEST = 48, 4, 2**16
_GROWTH = 0.25  # a young record changes fast, so it is reviewed whenever it has grown by this share
_AMONG_STRANGERS = 256  # their estimate is noisy, so no one estimate should stand for long
_PERIOD = 4  # its position in the counters


def _alarms(history: History, cuts: Cuts, max_error: float) -> Floats:
    """Each allows well over the amount that the cuts expect, so that chance seldom sets it off."""
    latest = history.guesses["familiarity"][-200:]
    strange = max(np.count_nonzero(latest < cuts.familiarity[1]) / (len(latest) + 1), 0.02)
    alarms = np.zeros((3, 3))
    alarms[DOUBT, 1:] = 1.7 * max_error, 25 * max_error
    alarms[MISTAKES, 1:] = 2 * max_error, 7
    alarms[STRANGENESS, 1:] = strange + 0.22 * np.sqrt(strange), 5 + 20 * strange
    return alarms


class Monitor(Journal):
    """Reviews fall at fixed entries, so no result depends on how a stream is cut into calls."""

    def __init__(self, room: int = 0) -> None:
        self.history, self.policy = History(), Policy(Targets(), 1, 0, 0, 0)
        self.guesses, self.checks = np.zeros(room, GUESS), np.zeros(room, CHECK)
        self.cuts, self.counters, self.alarms = (
            Cuts(),
            np.array([0, 0, 0, 1, 0.0]),
            np.zeros((3, 3)),
        )
        self.is_after_fit = False
        self.classes: Collection[Any] = ()

    def follow(self, policy: Policy, classes: Collection[Any]) -> None:
        """Hold the next decision, and those after it, to a policy. `classes` may grow in place."""
        self.classes = classes
        if policy != self.policy:
            self.counters[[COUNTDOWN, _PERIOD]], self.policy = 0, policy

    def meet_traffic(self) -> None:
        self.counters[[COUNTDOWN, _PERIOD]], self.is_after_fit = 0, False

    def _entries(self) -> tuple[Array, Array]:
        n_guesses, n_checks = self.counters[[N_GUESSES, N_CHECKS]].astype(int)
        return self.guesses[:n_guesses], self.checks[:n_checks]

    def up_to_date(self) -> History:
        """The history with the entries since the last review. Nothing is changed."""
        return self.history.extended(*self._entries(), self.policy)

    def next_cuts(self, policy: Policy, classes: Collection[Any]) -> Cuts:
        """Those that the next decision would be held to. Nothing is changed."""
        if policy == self.policy and not self.is_after_fit and self.counters[COUNTDOWN] > 0:
            return self.cuts
        if not policy.targets.any:
            return Cuts()
        history = self.history.extended(*self._entries(), policy)
        return find_cuts(history.evidence(policy), policy.targets, classes)

    def review(self) -> None:
        history, targets, room = self.up_to_date(), self.policy.targets, self.policy.n_entries
        cuts, period, cost, alarms = Cuts(), room, 1.0, np.tile([0.0, 1, 1], (3, 1))
        if targets.any:
            cuts = find_cuts(history.evidence(self.policy), targets, self.classes)
            is_calm = (self.alarms[:, 0] <= self.alarms[:, 2]).all()
            period = min(max(_LENGTHENING * self.counters[_PERIOD] * is_calm, _SHORTEST), room)
            if cuts.familiarity[0] == cuts.familiarity[1] > -1e30:
                period = min(period, _AMONG_STRANGERS)
            cost = max(period / (_GROWTH * max(len(history.checks), history.n_checked) + 4), 1)
            alarms = _alarms(history, cuts, targets.max_error or 1)
        new = {"guesses": np.empty(room, GUESS), "checks": np.empty(room, CHECK), "alarms": alarms}
        counters = np.array([0, 0, period, cost, period], np.float64)
        vars(self).update(new, history=history, cuts=cuts, counters=counters)

    def regrouped(self, numbers: Int64s) -> "Monitor":
        """For a model in which class k has become `numbers[k]`, or has gone if that is -1.

        A mistake between two classes that merge stays one, since its uncertainty was of the two.
        """

        def renumbered(rows: Array, *names: str) -> Array:
            for name in names:
                new = np.r_[numbers, -1][rows[name].astype(np.intp)]
                is_kept = (new >= 0) | (rows[name] < 0)
                rows = rows[is_kept]
                rows[name] = new[is_kept]
            return rows

        history, monitor = self.up_to_date(), Monitor()
        checks, older = (
            renumbered(rows, "guess", "label") for rows in (history.checks, history.older)
        )
        guesses = renumbered(history.guesses, "guess")
        monitor.history = replace(history, checks=checks, older=older, guesses=guesses)
        monitor.policy, monitor.is_after_fit = self.policy, self.is_after_fit
        return monitor

    def to_state(self, policy: Policy) -> dict[str, Any]:
        guesses, checks = self._entries()
        clock = self.counters[COUNTDOWN:] * (1 if policy == self.policy else np.array([0, 1, 0]))
        return _SCHEMA.dump(vars(self) | {"guesses": guesses, "checks": checks, "clock": clock})

    @classmethod
    def from_state(cls, state: Any, policy: Policy, n_classes: int) -> "Monitor":
        parts = _SCHEMA.load(state, {"classes": n_classes})
        countdown, cost, _ = parts["clock"]
        schema.expect(countdown <= _LONGEST and cost >= 1, "the journal would overflow")
        schema.expect(len(parts["cuts"].by_class), "there is no cut")
        monitor = cls.__new__(cls)
        monitor._take_up(policy=policy, **parts)
        return monitor

    def _take_up(self, guesses: Array, checks: Array, clock: Floats, **others: Any) -> None:
        Monitor.__init__(self, max(len(guesses), len(checks)) + max(int(clock[0]), 0) + 1)
        self.guesses[: len(guesses)], self.checks[: len(checks)] = guesses, checks
        self.counters[:] = len(guesses), len(checks), *clock
        vars(self).update(others)

    def __getstate__(self) -> dict[str, Any]:
        """A snapshot, whose size follows the labels alone, and not decisions or reviews.

        So the latest guesses go into the history early, and leave only their flags to be counted.
        """
        history, (guesses, checks), policy = self.history, self._entries(), self.policy
        latest = distinct(history.guesses, guesses)[-policy.n_guesses :]
        flags = np.zeros(max(policy.n_entries, len(guesses)), np.uint8)
        flags[: len(guesses)] = (
            guesses["is_answered"] + 2 * guesses["is_decision"] + 4 * guesses["lacks"]
        )
        return {
            "history": vars(history) | {"checks": np.r_[history.checks, checks], "guesses": None},
            "guesses": (packed(latest, max(policy.n_guesses, len(latest))), flags),
            "lengths": np.array([len(history.checks), len(latest), len(guesses)]),
            "clock": self.counters[COUNTDOWN:].copy(),
            "alarms": self.alarms.copy(),
            **{name: getattr(self, name) for name in ("policy", "cuts", "is_after_fit")},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        (n_checks, n_latest, n), (latest, flags) = state.pop("lengths"), state.pop("guesses")
        old, checks = np.split(state["history"]["checks"], [n_checks])
        history = History(
            **state["history"] | {"checks": old, "guesses": unpacked(latest[:n_latest])}
        )
        counted = {
            "is_answered": flags[:n] & 1,
            "is_decision": flags[:n] >> 1 & 1,
            "lacks": flags[:n] >> 2,
        }
        own: dict[str, Any] = {"history": history, "alarms": np.array(state["alarms"])}
        self._take_up(records(GUESS, n, guess=-1, **counted), checks, **state | own)


_SCHEMA = schema.record(
    dict,
    history=schema.record(
        History,
        checks=CHECKS,
        older=CHECKS,
        guesses=GUESSES,
        tallies=schema.array(np.float64, 2, 6, low=0, high=1e100),
        cusum=schema.NUMBER,
        n_checked=schema.NUMBER,
        n_unchecked=schema.NUMBER,
    ),
    guesses=GUESSES,  # these two are the entries since the last review
    checks=CHECKS,
    cuts=schema.record(
        Cuts,
        uncertainty=schema.array(np.float64, 2),
        familiarity=schema.array(np.float64, 2),
        by_class=schema.array(np.float64, None),
        ceilings=schema.array(np.float64, None),
    ),
    clock=schema.array(np.float64, 3),  # the countdown, the cost of a check, and the period
    alarms=schema.array(np.float64, 3, 3),
    is_after_fit=schema.FLAG,
)
