"""Names that have moved. This module goes once its users import them from their new homes."""

from cautious.cli._terminal import unbroken

__all__ = ["unbroken"]
