"""Names that have moved. This module goes once its users import them from their new homes."""

from ._options import set_encoder
from ._summary import describe_encoder

__all__ = ["describe_encoder", "set_encoder"]
