"""Names that have moved. This module goes once its users import them from their new homes."""

from cautious.cli._options import rest_of

__all__ = ["rest_of"]
