"""Every speed ratio, each measured beside its peer in this run.

python -m benchmarks.speed --data FOLDER [PART ...]
"""

import argparse

import cautious

from . import speed_graphs, speed_streams
from .datasets import add_data_option
from .timing import Ratios

PARTS = {
    "streams": speed_streams.newsgroups,
    "predicting": speed_streams.predicting,
    "long": speed_streams.long_streams,
    "graphs": speed_graphs.million_nodes,
    "gibbs": speed_graphs.gibbs,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    arguments = parser.parse_args()
    ratios = Ratios()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()!r}")
    cautious.show_config()
    for name in arguments.parts or PARTS:
        PARTS[name](arguments.data, ratios)
    ratios.targets.print()


if __name__ == "__main__":
    main()
