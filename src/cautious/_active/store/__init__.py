"""The label store: one SQLite file beside a model, for the terminal and the service alike.

`files` locks and opens it. `labels`, `decisions`, `draws`, `event_log` and `snapshots` are its
tables, which share one `database`. A `labelled_model` is what changes them all together, and is a
`text_model` or an `event_model`. The `manager` keeps the first in line with the tables by replaying
the labels, and the `event_manager` the second by replaying the event log. `answers` keeps a
teacher's among the labels.
"""
