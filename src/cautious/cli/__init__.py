"""The `cautious` command."""

import argparse
from collections.abc import Sequence

from .._version import __version__


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number, 0 or more, not {text!r}")
    return int(text)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="cautious",
        description="Classify linked records and text streams, and say when unsure.",
    )
    parser.add_argument("--version", action="version", version=f"cautious {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "run both jobs on small synthetic data, and show what caution gains"
    demo = commands.add_parser("demo", help=summary, description=summary)
    demo.add_argument("--seed", type=_seed, default=0, help="of the generated data (default: 0)")
    arguments = parser.parse_args(argv)

    try:
        from ._demo import run_demo  # after parsing, so that --help does not wait for scikit-learn

        run_demo(arguments.seed)
    except KeyboardInterrupt:
        return 130
    return 0
