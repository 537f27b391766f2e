"""Names that have moved. This module goes once its users import them from their new homes."""

from cautious.cli._options import set_targets
from cautious.cli._summary import describe_targets

__all__ = ["describe_targets", "set_targets"]
