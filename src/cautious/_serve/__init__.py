"""The service: a model behind HTTP, with a page on which people label what it asks about.

A request passes through `middleware` to a route in `app`, which validates it by `schemas`. The
`service` decides, as a `text_service` or an `event_service`, and labels go to the label store of
`_active.store`. `review_queue`, `error_estimate` and `monitoring` are built on those, and `server`
runs it all.
"""
