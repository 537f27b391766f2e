"""Why the store refuses a change. Anything else that is wrong with one is a plain `StoreError`."""


class StoreError(ValueError):
    """A change that was refused as a whole."""


class UnknownIdError(StoreError):
    """Nothing is stored under an id."""


class ConflictError(StoreError):
    """A change that is at odds with what is stored."""
