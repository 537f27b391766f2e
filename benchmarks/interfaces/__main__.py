"""Run the parts that the command line names."""

from threadpoolctl import threadpool_limits

from benchmarks import interfaces
from benchmarks.report import run_parts

from . import tables

PARTS = (*tables.PARTS,)

if __name__ == "__main__":
    with threadpool_limits(1):
        run_parts(interfaces.__doc__, *PARTS)
