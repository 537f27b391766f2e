"""Names that have moved. This module goes once its users import them from their new homes."""

from cautious.cli._options import set_encoder
from cautious.cli._summary import describe_encoder

__all__ = ["describe_encoder", "set_encoder"]
