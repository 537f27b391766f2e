"""Any sequence of upkeep, against a plain dict of what should be stored."""

import copy
import json
import os
import shutil
import sqlite3
import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from cautious import TextClassifier, load
from cautious.cli import main

from .conftest import crash, serving

ANNOTATORS = st.sampled_from(["first", "second"])
POSITIONS = st.integers(0, 50)


@dataclass
class Row:
    text: str
    versions: list = field(default_factory=list)  # each [label, annotator], the present one last
    is_dropped: bool = False
    in_base: bool = False

    @property
    def label(self):
        return self.versions[-1][0]


def spelt(number):
    return "".join("bcdfghjklm"[int(digit)] + "a" for digit in f"{number:04}")


class Upkeep(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        os.chdir(tempfile.mkdtemp(dir=self.home))
        self.rows, self.erased, self.backup = {}, [], None
        self.classes, self.n_made = ["red", "green", "blue"], 0
        self.is_retrained = False
        self.running = ExitStack()
        self.start()

    def start(self):
        self.client = self.running.enter_context(serving("m --max-error 0.2"))

    def teardown(self):
        self.running.close()

    def restart_after(self, *arguments):
        self.running.close()
        assert main(arguments) == 0
        self.start()

    def pick(self, position):
        return [*self.rows.items()][position % len(self.rows)]

    def new_name(self):
        self.n_made += 1
        return spelt(self.n_made)

    def live_classes(self):
        return sorted({row.label for row in self.rows.values() if not row.is_dropped})

    @rule(
        n=st.sampled_from([1, 3, 25]), first=POSITIONS, annotator=ANNOTATORS, decides=st.booleans()
    )
    def label(self, n, first, annotator, decides):
        items = []
        for k in range(first, first + n):
            id, label = self.new_name(), self.classes[k % 3]
            self.rows[id] = Row(f"about {spelt(k % 3)}s, from mister{id}", [[label, annotator]])
            items.append(
                {"id": id, "text": self.rows[id].text, "label": label, "annotator": annotator}
            )
        if decides:
            self.client.decide(items)
        self.client.label(items)

    @precondition(lambda self: self.rows)
    @rule(position=POSITIONS, k=st.integers(0, 2), annotator=ANNOTATORS)
    def correct(self, position, k, annotator):
        id, row = self.pick(position)
        self.client.label({"id": id, "label": self.classes[k], "annotator": annotator})
        if row.versions[-1] != [self.classes[k], annotator] or row.is_dropped:
            row.versions.append([self.classes[k], annotator])
            row.is_dropped = False

    @precondition(lambda self: self.rows)
    @rule(position=POSITIONS)
    def undo(self, position):
        id, row = self.pick(position)
        assert self.client.delete(f"/labels/{id}").status_code == (409 if row.in_base else 200)
        if not row.in_base:
            del self.rows[id]

    @precondition(lambda self: not self.is_retrained)
    @rule(annotator=ANNOTATORS)
    def undo_a_person(self, annotator):
        self.client.call("DELETE", f"/labels?annotator={annotator}")
        for id, row in [*self.rows.items()]:
            row.versions = [version for version in row.versions if version[1] != annotator]
            if row.versions:
                row.is_dropped = row.label not in self.classes
            else:
                del self.rows[id]

    @precondition(lambda self: self.rows)
    @rule(position=POSITIONS)
    def erase(self, position):
        id, row = self.pick(position)
        self.client.call("DELETE", f"/records/{id}")
        del self.rows[id]
        self.erased.append(row.text)

    @precondition(lambda self: self.live_classes())
    @rule(position=POSITIONS)
    def rename(self, position):
        old, new = self.live_classes()[position % len(self.live_classes())], self.new_name()
        self.restart_after("model", "m", "--rename", f"{old}={new}")
        self.classes[self.classes.index(old)] = new
        for row in self.rows.values():
            row.versions = [[new if label == old else label, by] for label, by in row.versions]

    @precondition(lambda self: len(self.live_classes()) > 1)
    @rule(position=POSITIONS)
    def drop(self, position):
        old = self.live_classes()[position % len(self.live_classes())]
        self.restart_after("model", "m", "--drop", old)
        self.classes[self.classes.index(old)] = self.new_name()
        for row in self.rows.values():
            if row.label == old:
                row.is_dropped, row.in_base = True, False

    @precondition(lambda self: len(self.live_classes()) > 1)
    @rule()
    def retrain(self):
        self.running.close()
        live = [row for row in self.rows.values() if not row.is_dropped]
        TextClassifier().fit([row.text for row in live], [row.label for row in live]).save("m")
        for row in self.rows.values():
            row.in_base = not row.is_dropped
        self.is_retrained = True
        self.start()

    @rule()
    def back_up(self):
        path = Path(self.home, "backup")
        path.unlink(missing_ok=True)
        with closing(sqlite3.connect("m.sqlite")) as database:
            database.execute("VACUUM INTO ?", (str(path),))
        self.backup = copy.deepcopy((self.rows, self.erased, self.classes, self.is_retrained))

    @precondition(lambda self: self.backup)
    @rule()
    def restore(self):
        self.running.close()
        Path("m").unlink()
        shutil.copy(Path(self.home, "backup"), "m.sqlite")
        self.rows, self.erased, self.classes, self.is_retrained = copy.deepcopy(self.backup)
        self.start()

    @rule()
    def kill(self):
        self.client.portal.call(crash)  # between two steps of the service
        self.running.close()
        for ending in "", ".sqlite", ".sqlite-wal":
            os.replace(f"crashed{ending}", f"m{ending}")
        self.start()

    @invariant()
    def the_store_has_every_label_and_the_model_has_learned_each_once(self):
        lines = self.client.get("/export?format=jsonl").text.splitlines()
        stored = {
            line["id"]: (line["text"], line["label"], line["annotator"], line["dropped"])
            for line in map(json.loads, lines)
        }
        assert stored == {
            id: (row.text, *row.versions[-1], row.is_dropped) for id, row in self.rows.items()
        }
        sizes = {c["label"]: c["n_labels"] for c in self.client.read("/review/overview")["classes"]}
        wanted = Counter(row.label for row in self.rows.values() if not row.is_dropped)
        # A model that was trained on a row keeps its first label, beside any correction.
        assert Counter(sizes) >= wanted if self.is_retrained else sizes == wanted

    @invariant()
    def no_file_holds_an_erased_text(self):
        content = b"".join(path.read_bytes() for path in Path().glob("m*"))
        assert not [text for text in self.erased if text.encode() in content]
        assert type(load("m")) is TextClassifier


def test_upkeep_loses_nothing_and_keeps_nothing_that_was_erased(folder):
    Upkeep.home = folder
    n_examples = max(settings().max_examples // 8, 1)
    run_state_machine_as_test(
        Upkeep, settings=settings(max_examples=n_examples, stateful_step_count=25)
    )
