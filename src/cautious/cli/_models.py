"""Names that have moved. This module goes once its users import them from their new homes."""

from cautious.cli._graph_files import graph_files
from cautious.cli._options import set_memory

__all__ = ["graph_files", "set_memory"]
