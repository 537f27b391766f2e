"""Run the parts that the command line names."""

from threadpoolctl import threadpool_limits

from benchmarks import interfaces
from benchmarks.report import run_parts

from . import events, graphs, tables

PARTS = (*tables.PARTS, *graphs.PARTS, *events.PARTS)

if __name__ == "__main__":
    with threadpool_limits(1):
        run_parts(interfaces.__doc__, *PARTS)
