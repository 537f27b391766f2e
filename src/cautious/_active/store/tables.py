"""The tables of one database, together."""

from pathlib import Path

from .database import Database
from .decisions import ClassIndex, DecisionStore, Retention
from .draws import Draws
from .event_log import EventLog
from .labels import LabelStore
from .snapshots import SnapshotStore


class Tables:
    """All that is stored about the model at `model_path`."""

    def __init__(self, database: Database, model_path: str, retention: Retention) -> None:
        self.database = database
        self.class_index = ClassIndex(database)
        self.decisions = DecisionStore(database, self.class_index, retention)
        self.labels = LabelStore(database)
        self.draws = Draws(database, self.class_index)
        self.events = EventLog(database)
        self.snapshots = SnapshotStore(database, Path(model_path).resolve())
