"""The commands and their options."""

import argparse
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from .._version import __version__

NODE_ALGORITHMS = "default", "icc", "pgcc", "icc-knn", "pgcc-knn"
TEXT_ALGORITHMS = "default", "maxi", "perceptron", "passive-aggressive", "arow"
_TABLE = "CSV, JSON Lines, a workbook or Parquet"
_LINKS = "a table with the columns source and target, or pairs of ids with no header"


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number, 0 or more, not {text!r}")
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number, 1 or more, not {text!r}")
    return int(text)


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise argparse.ArgumentTypeError(f"must be a share, such as 0.05 or 5%, not {text!r}")
    return share


def _assurance(text: str) -> float:
    if not 0.5 <= (share := _share(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be from 0.5 to below 1, such as 0.9, not {text!r}")
    return share


def _class_share(text: str) -> tuple[str | None, float]:
    """A share holds no "=", so a class may."""
    name, sign, share = text.rpartition("=")
    return name if sign else None, _share(share)


def _named_share(text: str) -> tuple[str | None, float]:
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"must be CLASS=SHARE, such as fraud=0.1, not {text!r}")
    return _class_share(text)


def _renaming(text: str) -> str:
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"must be OLD=NEW, such as bug=fault, not {text!r}")
    return text


def _size(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", text.lower())):
        raise argparse.ArgumentTypeError(f"must be a size, such as 500M or 4G, not {text!r}")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**16:
        raise argparse.ArgumentTypeError(f"must be a port, from 0 to 65535, not {text!r}")
    return int(text)


def _positive(kind: type, text: str) -> Any:
    with suppress(ValueError):
        if 0 < (number := kind(text)) <= 10**7:
            return number
    raise argparse.ArgumentTypeError(f"must be above 0, and at most 10000000, not {text!r}")


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is no text encoding; try cp1252") from None
    return name


def _list(add: Any, *flags: str, help: str) -> None:
    add(*flags, action="append", default=[], metavar="COLUMNS", help=f"{help}, split by commas")


def _reading(parser: argparse.ArgumentParser, *, texts: bool, graphs: bool) -> None:
    add = parser.add_argument_group("reading files").add_argument
    if texts:
        _list(add, "--text", "--text-column", help="the columns of text (default: text)")
        _list(add, "--use", help="other columns to learn from: all, or their names")
    for name in ("id", "label", *("source", "target") * graphs):
        described = f"the {name} column (default: {name})"
        add(f"--{name}", f"--{name}-column", metavar="COLUMN", help=described)
    if graphs:
        _list(add, "--key", help="columns, such as device, whose shared values relate the rows")
        add("--weight", metavar="COLUMN", help="the column of LINKS that holds weights")
        add("--link-type", metavar="COLUMN", help="the column of LINKS that holds kinds of link")
        add("--undirected", action="store_true", help="a link runs both ways")
    _list(add, "--categorical", help="columns to read as categories")
    _list(add, "--ignore", help="columns to leave out")
    add("--sheet", help="the name or number of a workbook's sheet (default: the first that fits)")
    if graphs:
        add("--links-sheet", metavar="SHEET", help="the same for LINKS")
    add("--encoding", type=_encoding, default="utf-8", help="(default: utf-8)")
    add(
        "--decimal", choices=".,", metavar="MARK", help="the decimal mark, where 1,234 is ambiguous"
    )
    add("--date-order", choices=("dmy", "mdy"), help="where 01/02/2025 is ambiguous")


def _encoder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoder",
        metavar="NAME",
        help="also read texts with a sentence encoder: a folder, or a model to download, such as "
        "Xenova/all-MiniLM-L6-v2; a saved model knows its own",
    )


def _rest(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rest",
        metavar="LABEL",
        help="where only the rare cases are labelled: the class of most other nodes, such as ok",
    )


def _text_model(parser: argparse.ArgumentParser, *, tags: bool) -> None:
    add = parser.add_argument
    if tags:
        add(
            "--tags",
            action="store_true",
            help="a row has any number of labels, split by | or ; ([] or - is none)",
        )
        add("--tag-separator", metavar="MARKS", help="what splits tags instead, such as , or ' '")
    add("--max-memory", type=_size, metavar="SIZE", help="of a model of text (default: 1G)")
    _encoder(parser)
    add(
        "--classes",
        metavar="FILE",
        help="names of classes, to guess before any label: lines of NAME or NAME: DESCRIPTION, or "
        "a table with the columns label and description; needs --encoder",
    )


def _output(parser: argparse.ArgumentParser, described: str) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help=f"{described}: .csv, .jsonl, .xlsx or .parquet")
    add("--keep", action="store_true", help="add the input's columns")


def _targets(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("when to abstain").add_argument
    add(
        "--max-error",
        type=_share,
        metavar="SHARE",
        help="abstain so that about this share of the answers is wrong, such as 0.05",
    )
    add(
        "--max-class-error",
        type=_class_share,
        action="append",
        metavar="[CLASS=]SHARE",
        help="the same for the answers of each class, or of one; may be repeated",
    )
    add(
        "--max-miss",
        type=_named_share,
        action="append",
        metavar="CLASS=SHARE",
        help="the share of a class that may be answered as something else; may be repeated",
    )
    add(
        "--assurance",
        type=_assurance,
        metavar="SHARE",
        help="the chance that the targets hold in this one run, such as 0.9 (default: on average)",
    )


def _results(parser: argparse.ArgumentParser, algorithms: Sequence[str]) -> None:
    add = parser.add_argument
    _output(parser, "write the results here, and not as CSV to standard output")
    add("--scores", action="store_true", help="add a column of probabilities for each class")
    add("--why", action="store_true", help="add the reason for abstaining, and the evidence")
    add("--report", metavar="FILE", help="draw how well it does, as .html, .png, .pdf or .svg")
    add("--save", metavar="FILE", help="save the model")
    choice = parser.add_mutually_exclusive_group().add_argument
    choice("--load", "--model", metavar="FILE", help="use a saved model")
    choice("--algorithm", type=str.lower, choices=algorithms, help="one of the papers' algorithms")
    _targets(parser)


def _serving(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        metavar="MODEL",
        help="a model of text, which is made if it is new; labels are kept in MODEL.sqlite",
    )
    add("--host", default="127.0.0.1", help="any other than the loopback needs CAUTIOUS_TOKEN")
    add("--port", type=_port, default=8000, help="0 takes a free one (default: 8000)")
    add(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a name by which it is reached, as through a proxy; may be repeated",
    )
    add("--pool", dest="documents", metavar="DOCS", help=f"texts to label in the page: {_TABLE}")
    add("--budget", type=_share, metavar="SHARE", help="ask about at most this share (default: 1)")
    add(
        "--max-questions",
        type=partial(_positive, int),
        default=10_000,
        metavar="N",
        help="keep this many of the latest questions (default: 10000)",
    )
    add(
        "--max-age",
        type=partial(_positive, float),
        default=30,
        metavar="DAYS",
        help="keep an unlabelled text this long at most (default: 30)",
    )
    add("--tags", action="store_true", help="a new model gives a text any number of labels")
    _targets(parser)
    _text_model(parser, tags=False)
    _reading(parser, texts=True, graphs=False)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    # Without abbreviations, a new option can never break a script.
    parser = argparse.ArgumentParser(
        prog="cautious",
        description="Classify linked records and text streams, and say when unsure.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"cautious {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        own.add_argument("--seed", type=_seed, default=0, help="of all that is random (default: 0)")
        return own

    text = command("text", "learn from the labelled texts of a file, and fill in the blank labels")
    text.add_argument(
        "documents",
        nargs="?",
        default="-",
        metavar="DOCS",
        help=f"{_TABLE} with the columns text and label; - or none streams standard input",
    )
    _results(text, TEXT_ALGORITHMS)
    _text_model(text, tags=True)
    _reading(text, texts=True, graphs=False)

    nodes = command(
        "nodes", "learn from the labelled nodes of a graph, and fill in the blank labels"
    )
    nodes.add_argument(
        "nodes", metavar="NODES", help=f"{_TABLE} with the columns id, label, and any attributes"
    )
    add = nodes.add_argument
    add("links", nargs="?", metavar="LINKS", help=f"{_LINKS}; with --key it is not needed")
    _rest(nodes)
    add("--rank", metavar="CLASS", help="write only the blank rows, the likeliest of CLASS first")
    add("--top", type=_count, metavar="N", help="with --rank, write only the first N")
    _results(nodes, NODE_ALGORITHMS)
    _encoder(nodes)
    _reading(nodes, texts=False, graphs=True)

    evaluate = command("evaluate", "score a saved model on labelled rows, or cross-validate")
    add = evaluate.add_argument
    add("file", metavar="FILE", help="labelled texts, or with LINKS or --key labelled nodes")
    add("links", nargs="?", metavar="LINKS", help=_LINKS)
    add("--load", "--model", metavar="FILE", help="score this model as saved; it learns nothing")
    add("--json", action="store_true", help="print the figures as JSON")
    add("--report", metavar="FILE", help="draw them, as .html, .png, .pdf or .svg")
    add("--suspects", metavar="FILE", help="write the rows that may be mislabelled")
    _rest(evaluate)
    _targets(evaluate)
    _text_model(evaluate, tags=True)
    _reading(evaluate, texts=True, graphs=True)

    label = command("label", "label texts at the terminal, answering only what the model asks")
    label.add_argument("documents", metavar="DOCS", help=f"{_TABLE} with the column text")
    label.add_argument(
        "--model",
        required=True,
        metavar="FILE",
        help="the model, which is made if it is new; answers are kept in FILE.labels.jsonl",
    )
    _output(label, "at the end, write every row's label")
    _text_model(label, tags=False)
    _reading(label, texts=True, graphs=False)

    _serving(command("serve", "answer over HTTP, and ask a person in the browser about the rest"))

    summary = "describe a saved model, or rename and drop its classes in place"
    model = commands.add_parser("model", help=summary, description=summary, allow_abbrev=False)
    model.add_argument("model", metavar="MODEL", help="a file from --save or from label")
    add = partial(model.add_argument, action="append", default=[])
    add(
        "--rename",
        type=_renaming,
        metavar="OLD=NEW",
        help="to a name in use merges; may be repeated",
    )
    add("--drop", metavar="LABEL", help="forget a class; may be repeated")

    command("demo", "run both jobs on small synthetic data, and show what caution gains")
    summary = "check this install, by the property tests that compare the two backends"
    commands.add_parser("selftest", help=summary, description=summary)
    options, others = parser.parse_known_args(argv)
    # In Python 3.11, an optional argument is lost if an option comes before it.
    if getattr(options, "links", "") is None and others and not re.match("-.", others[0]):
        options.links = others.pop(0)
    if others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    return options
