"""The service: a text model behind HTTP, with a page on which people label what it asks about.

A request passes through `middleware` to a route in `app`, which validates it by `schemas` and calls
the `service`. That writes to the `label_store` and the `decision_store`, which share one
`database`, and the `model_manager` keeps the model in line with them. `review_queue`, `pool`,
`monitoring` and `export` are built on the service. `startup` opens it, and `server` runs it.
"""
