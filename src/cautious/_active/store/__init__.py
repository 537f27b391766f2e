"""The label store: one SQLite file beside a model, for the terminal and the service alike.

`files` locks and opens it. `labels`, `decisions`, `draws` and `snapshots` are its tables, which
share one `database`. The `manager` keeps a model in line with them by replaying the labels, and a
`labelled_model` is what changes them all together.
"""
