"""Run the parts that the command line names."""

from threadpoolctl import threadpool_limits

from benchmarks import interfaces
from benchmarks.report import run_parts

from . import c_interface, events, graphs, tables, text_command, text_service, texts

PARTS = (
    *texts.PARTS,
    *text_command.PARTS,
    *text_service.PARTS,
    *c_interface.PARTS,
    *tables.PARTS,
    *graphs.PARTS,
    *events.PARTS,
)

if __name__ == "__main__":
    with threadpool_limits(1):
        run_parts(interfaces.__doc__, *PARTS)
