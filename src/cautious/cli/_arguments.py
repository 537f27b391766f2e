"""The commands and their options. This module imports nothing heavy, so that --help is quick."""

import io
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from .._utils.times import seconds_since_1970
from .._version import __version__

_NODE_ALGORITHMS = "default", "icc", "pgcc", "icc-knn", "pgcc-knn"
_TEXT_ALGORITHMS = "default", "maxi", "perceptron", "passive-aggressive", "arow"
_TABLE = "CSV, JSON Lines, a workbook or Parquet"
_LINKS = "a table with the columns source and target, or pairs of ids with no header"
_SIZE = r"(?P<number>\d{1,15}(?:\.\d+)?) ?(?:(?P<prefix>[kmgt])i?)?b?"
_BYTES_OF_PREFIX = {None: 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_LARGEST_LIMIT = 10**7  # of the service's queue and retention, which rules out infinity
_USAGE_ERROR = 2  # argparse's exit status


def parse(argv: Sequence[str] | None) -> Namespace:
    """Return the options of a command line, or exit with a usage message."""
    parser = _build_parser()
    if not (sys.argv[1:] if argv is None else argv):
        parser.exit(_USAGE_ERROR, parser.format_help())
    options, unrecognized = parser.parse_known_args(argv)
    # In Python 3.11, an optional positional argument is lost if an option comes before it.
    lacks_links = hasattr(options, "links") and options.links is None
    if lacks_links and unrecognized and not re.match("-.", unrecognized[0]):
        options.links = unrecognized.pop(0)
    if unrecognized:
        parser.error(f"unrecognized arguments: {' '.join(unrecognized)}")
    return options


def flag_of(name: str) -> str:
    """Return the flag of an attribute of the options, such as --max-error for max_error."""
    return f"--{name.replace('_', '-')}"


def _build_parser() -> ArgumentParser:
    # Without abbreviations, a new option can never break a script.
    parser = ArgumentParser(
        prog="cautious",
        description="Classify linked records and text streams, and say when unsure.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"cautious {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str, *, has_seed: bool = True) -> ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if has_seed:
            command.add_argument(
                "--seed", type=_whole_number, default=0, help="of all that is random (default: 0)"
            )
        return command

    _define_text(
        add_command("text", "learn from the labelled texts of a file, and fill in the blank labels")
    )
    _define_nodes(
        add_command(
            "nodes", "learn from the labelled nodes of a graph, and fill in the blank labels"
        )
    )
    _define_evaluate(
        add_command("evaluate", "score a saved model on labelled rows, or cross-validate")
    )
    _define_label(
        add_command("label", "label texts at the terminal, answering only what the model asks")
    )
    _define_serve(
        add_command("serve", "answer over HTTP, and ask a person in the browser about the rest")
    )
    _define_model(
        add_command(
            "model",
            "describe a saved model, or rename and drop its classes in place",
            has_seed=False,
        )
    )
    _define_labels(
        add_command(
            "labels",
            "list, export, undo and erase the labels that are stored beside a model",
            has_seed=False,
        )
    )
    add_command("demo", "run both jobs on small synthetic data, and show what caution gains")
    summary = "check this install, by the property tests that compare the two backends"
    commands.add_parser("selftest", help=summary, description=summary)
    return parser


# The options of each command


def _define_text(parser: ArgumentParser) -> None:
    parser.add_argument(
        "documents",
        nargs="?",
        metavar="DOCS",
        help=f"{_TABLE} with the columns text and label; - or none streams standard input",
    )
    _add_results(parser, _TEXT_ALGORITHMS)
    _add_audit(parser)
    add = _add_teacher(parser, timeout=60)
    add("--store", metavar="FILE", help="keeps the teacher's answers (default: DOCS.sqlite)")
    add(
        "--weak-label",
        metavar="COLUMN",
        help="an LLM's or a rule's labels, which teach, while only people's calibrate",
    )
    _add_unlabelled(parser)
    _add_tags(parser)
    _add_text_model(parser)
    _add_reading(parser, texts=True, graphs=False)


def _define_nodes(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("nodes", metavar="NODES", help=f"{_TABLE} with the columns id, label, and any attributes")
    add("links", nargs="?", metavar="LINKS", help=f"{_LINKS}; with --key it is not needed")
    _add_rest(parser)
    add("--rank", metavar="CLASS", help="write only the blank rows, the likeliest of CLASS first")
    add("--top", type=_count, metavar="N", help="with --rank, write only the first N")
    _add_results(parser, _NODE_ALGORITHMS)
    _add_time(parser)
    _add_encoder(parser)
    _add_reading(parser, texts=False, graphs=True)


def _define_evaluate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="labelled texts, or with LINKS or --key labelled nodes")
    add("links", nargs="?", metavar="LINKS", help=_LINKS)
    add("--load", "--model", metavar="FILE", help="score this model as saved; it learns nothing")
    add("--json", action="store_true", help="print the figures as JSON")
    add("--report", metavar="FILE", help="draw them, as .html, .png, .pdf or .svg")
    add("--suspects", metavar="FILE", help="write the rows that may be mislabelled")
    _add_rest(parser)
    _add_time(parser, has_periods=True)
    _add_unlabelled(parser)
    _add_targets(parser)
    _add_tags(parser)
    _add_text_model(parser)
    _add_reading(parser, texts=True, graphs=True)


def _define_label(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("documents", metavar="DOCS", help=f"{_TABLE} with the column text")
    add(
        "--model",
        required=True,
        metavar="FILE",
        help="the model, which is made if it is new; labels are kept in FILE.sqlite",
    )
    add("--annotator", type=_name, metavar="NAME", help="who you are (default: your login name)")
    _add_output(parser, "at the end, write every row's label")
    _add_max_error(add)
    _add_text_model(parser)
    _add_reading(parser, texts=True, graphs=False)


def _define_serve(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        metavar="MODEL",
        help="a model of events, or of text, which may be new; labels are kept in MODEL.sqlite",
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
    parser.set_defaults(keep=True)  # the pool can be downloaded with all its columns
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
    _add_targets(parser)
    _add_teacher(parser, timeout=10)
    _add_text_model(parser)
    _add_reading(parser, texts=True, graphs=False)


def _define_labels(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model of label or serve, which must not be running")
    add("-o", "--output", metavar="FILE", help="write here: .csv, .jsonl, .xlsx or .parquet")
    add("--annotator", type=_name, metavar="NAME", help="only this person's labels")
    add("--since", type=_time, metavar="TIME", help="only those since, such as 2026-03-01T09:00")
    add("--encoder", metavar="NAME", help="the model's sentence encoder, if its folder has moved")
    add("--encoding", type=_encoding, default="utf-8", help="of --import (default: utf-8)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--contains", metavar="TEXT", help="list the records that hold this, labelled or not")
    add("--undo", nargs="*", metavar="ID", help="withdraw these, or all of --annotator and --since")
    add("--erase", nargs="+", metavar="ID", help="erase these records from every file")
    add("--restore", metavar="CLASS", help="bring back the labels of a class that was dropped")
    add("--import", dest="imported", metavar="FILE", help="add labels from an export as JSON Lines")


def _define_model(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file from --save or from label")
    add(
        "--rename",
        type=_renaming,
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="to a name in use merges; may be repeated",
    )
    add(
        "--drop",
        action="append",
        default=[],
        metavar="LABEL",
        help="forget a class; may be repeated",
    )


# Options that several commands share


def _add_results(parser: ArgumentParser, algorithms: Sequence[str]) -> None:
    add = parser.add_argument
    _add_output(parser, "write the results here, and not as CSV to standard output")
    add("--scores", action="store_true", help="add a column of probabilities for each class")
    add("--why", action="store_true", help="add the reason for abstaining, and the evidence")
    add("--report", metavar="FILE", help="draw how well it does, as .html, .png, .pdf or .svg")
    add("--save", metavar="FILE", help="save the model")
    add("--force", action="store_true", help="let --save replace another file or a larger model")
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive("--load", "--model", metavar="FILE", help="use a saved model")
    add_exclusive(
        "--algorithm", type=str.lower, choices=algorithms, help="one of the papers' algorithms"
    )
    _add_targets(parser)


def _add_output(parser: ArgumentParser, purpose: str) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help=f"{purpose}: .csv, .jsonl, .xlsx or .parquet")
    add("--keep", action="store_true", help="add the input's columns")


def _add_max_error(add: Callable[..., Any]) -> None:
    add(
        "--max-error",
        type=_share,
        metavar="SHARE",
        help="abstain so that about this share of the answers is wrong, such as 0.05",
    )


def _add_targets(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("when to abstain").add_argument
    _add_max_error(add)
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


def _add_audit(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("auditing").add_mutually_exclusive_group().add_argument
    add(
        "--audit",
        type=_count,
        metavar="N",
        help="in place of results, write N random blank rows for a person to label, such as 200",
    )
    add(
        "--calibrate",
        metavar="FILE",
        help="set the thresholds by those rows, once they are labelled; they are not learned",
    )


def _add_teacher(parser: ArgumentParser, *, timeout: float) -> Callable[..., Any]:
    add = parser.add_argument_group("an LLM as the teacher").add_argument
    add("--teacher", metavar="MODEL", help="the LLM; it needs --teacher-url and --classes")
    add(
        "--teacher-url",
        metavar="URL",
        help="an OpenAI-compatible server, such as http://localhost:11434/v1, which is sent the "
        "texts; any key is read from OPENAI_API_KEY",
    )
    add(
        "--max-disagreement",
        type=_share,
        metavar="SHARE",
        help="of all labels, those that may differ from the teacher's (default: 5%%)",
    )
    add(
        "--max-calls",
        type=_whole_number,
        metavar="N",
        help="ask the teacher about at most N more rows",
    )
    add("--teacher-instructions", metavar="TEXT", help="what the LLM should know about the task")
    add("--teacher-concurrency", type=_count, metavar="N", help="calls at a time (default: 4)")
    add(
        "--teacher-timeout",
        type=partial(_positive, float),
        metavar="SECONDS",
        help=f"how long to wait for an answer (default: {timeout:g})",
    )
    parser.set_defaults(usual_teacher_timeout=timeout)
    return add


def _add_unlabelled(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--no-unlabelled",
        action="store_true",
        help="learn from the labelled texts alone, and not from the blank rows too",
    )


def _add_tags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--tags",
        action="store_true",
        help="a row has any number of labels, split by | or ; ([] or - is none)",
    )
    add("--tag-separator", metavar="MARKS", help="what splits tags instead, such as , or ' '")


def _add_text_model(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--max-memory", type=_size, metavar="SIZE", help="of a model of text (default: 1G)")
    _add_encoder(parser)
    add(
        "--classes",
        metavar="FILE",
        help="names of classes, to predict before any label: lines of NAME or NAME: DESCRIPTION, "
        "or a table with the columns label and description; needs --encoder or --teacher, except "
        "that serve also refuses any other label",
    )


def _add_encoder(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--encoder",
        metavar="NAME",
        help="also read texts with a sentence encoder: a folder, or a model to download, such as "
        "Xenova/all-MiniLM-L6-v2; a saved model knows its own",
    )


def _add_rest(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--rest",
        metavar="LABEL",
        help="where only the rare cases are labelled: the class of most other nodes, such as ok",
    )


def _add_time(parser: ArgumentParser, *, has_periods: bool = False) -> None:
    add = parser.add_argument_group("events in time").add_argument
    add(
        "--time",
        metavar="COLUMN",
        help="when each row happened, so that it is judged only by earlier ones",
    )
    add(
        "--label-delay",
        metavar="DURATION",
        help="how long after its row a label becomes known, such as 12h or 30d (default: at once)",
    )
    add(
        "--related",
        action="append",
        default=[],
        metavar="FILE",
        help="another table with one of the keys, and perhaps the time; may be repeated",
    )
    if has_periods:
        add("--periods", type=_count, metavar="N", help="with --time, how many periods to score")


def _add_reading(parser: ArgumentParser, *, texts: bool, graphs: bool) -> None:
    add = parser.add_argument_group("reading files").add_argument

    def add_columns(*flags: str, help: str) -> None:
        add(*flags, action="append", default=[], metavar="COLUMNS", help=f"{help}, split by commas")

    def add_role(role: str) -> None:
        help = f"the {role} column (default: {role})"
        add(f"--{role}", f"--{role}-column", metavar="COLUMN", help=help)

    if texts:
        add_columns("--text", "--text-column", help="the columns of text (default: text)")
        add_columns("--use", help="other columns to learn from: all, or their names")
    add_role("id")
    add_role("label")
    add(
        "--blank-label",
        action="append",
        default=[],
        metavar="LABEL",
        help="a label that means unlabelled, such as unknown; may be repeated",
    )
    if graphs:
        add_role("source")
        add_role("target")
        add_columns("--key", help="columns, such as device, whose shared values relate the rows")
        add("--weight", metavar="COLUMN", help="the column of LINKS that holds weights")
        add("--link-type", metavar="COLUMN", help="the column of LINKS that holds kinds of link")
        add("--undirected", action="store_true", help="a link runs both ways")
    add_columns("--categorical", help="columns to read as categories")
    add_columns("--ignore", help="columns to leave out")
    add("--sheet", help="the name or number of a workbook's sheet (default: the first that fits)")
    if graphs:
        add("--links-sheet", metavar="SHEET", help="the same for LINKS")
    add("--encoding", type=_encoding, default="utf-8", help="(default: utf-8)")
    add("--no-quoting", action="store_true", help="quotes are ordinary characters, as in some TSV")
    add(
        "--decimal", choices=".,", metavar="MARK", help="the decimal mark, where 1,234 is ambiguous"
    )
    add("--date-order", choices=("dmy", "mdy"), help="where 01/02/2025 is ambiguous")


# The types of values. Each converts the text of an option, or says what was expected.


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be a whole number, 0 or more, not {text!r}")
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"must be a whole number, 1 or more, not {text!r}")
    return int(text)


def _share(text: str) -> float:
    with suppress(ValueError):
        share = float(text.removesuffix("%"))
        if text.endswith("%"):
            share /= 100
        if 0 <= share <= 1:
            return share
    raise ArgumentTypeError(f"must be a share, such as 0.05 or 5%, not {text!r}")


def _assurance(text: str) -> float:
    share = _share(text)
    if not 0.5 <= share < 1:
        raise ArgumentTypeError(f"must be from 0.5 to below 1, such as 0.9, not {text!r}")
    return share


def _class_share(text: str) -> tuple[str | None, float]:
    """Split [CLASS=]SHARE at its last "=": a class's name may hold one, but a share cannot."""
    name, equals, share = text.rpartition("=")
    return (name if equals else None), _share(share)


def _named_share(text: str) -> tuple[str | None, float]:
    if "=" not in text:
        raise ArgumentTypeError(f"must be CLASS=SHARE, such as fraud=0.1, not {text!r}")
    return _class_share(text)


def _name(text: str) -> str:
    if not (text.strip() and text.isprintable()):
        raise ArgumentTypeError(f"must be a name, not {text!r}")
    return text.strip()


def _time(text: str) -> float:
    try:
        return seconds_since_1970(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _renaming(text: str) -> str:
    if "=" not in text:
        raise ArgumentTypeError(f"must be OLD=NEW, such as bug=fault, not {text!r}")
    return text


def _size(text: str) -> int:
    match = re.fullmatch(_SIZE, text.lower())
    if match is None:
        raise ArgumentTypeError(f"must be a size, such as 500M or 4G, not {text!r}")
    return int(float(match["number"]) * _BYTES_OF_PREFIX[match["prefix"]])


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**16:
        raise ArgumentTypeError(f"must be a port, from 0 to 65535, not {text!r}")
    return int(text)


def _positive(convert: Callable[[str], Any], text: str) -> Any:
    with suppress(ValueError):
        number = convert(text)
        if 0 < number <= _LARGEST_LIMIT:
            return number
    raise ArgumentTypeError(f"must be above 0, and at most {_LARGEST_LIMIT}, not {text!r}")


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ArgumentTypeError(f"{name!r} is no text encoding; try cp1252") from None
    return name
