"""Names that have moved. This module goes once its users import them from their new homes."""

from cautious.cli._summary import describe_weights

__all__ = ["describe_weights"]
