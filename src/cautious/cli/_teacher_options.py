"""The options of a teacher, which `text` and `serve` share."""

from argparse import Namespace
from typing import Any

from .._active.cascade import DEFAULT_ASSURANCE, DEFAULT_MAX_DISAGREEMENT
from .._active.chat_teacher import ChatTeacher
from .._io.labels import read_descriptions
from ._options import flags_among

_DEPENDENT = (
    "teacher_url",
    "max_disagreement",
    "max_calls",
    "teacher_instructions",
    "teacher_concurrency",
    "teacher_timeout",
    "store",
)
_TARGETS = "max_error", "max_class_error", "max_miss"


def has_teacher(options: Namespace) -> bool:
    """Return whether --teacher is given. Any other option of a teacher is refused without it."""
    if options.teacher is None and (flags := flags_among(options, *_DEPENDENT)):
        raise ValueError(f"{flags[0]} needs --teacher")
    return options.teacher is not None


def open_teacher(options: Namespace, **parameters: Any) -> ChatTeacher:
    """Check the options, and return the teacher. It makes no call."""
    if not options.teacher_url:
        raise ValueError(
            "--teacher needs --teacher-url, the address that the texts are sent to, such as "
            "http://localhost:11434/v1"
        )
    if options.classes in (None, "-"):
        raise ValueError("--teacher needs --classes, a file with the name of each class on a line")
    if flags := flags_among(options, *_TARGETS):
        raise ValueError(
            f"{flags[0]} is about the truth, which a teacher's answers cannot show. With a "
            "teacher, use --max-disagreement; or label a sample, and use --weak-label"
        )
    if options.teacher_concurrency:
        parameters["concurrency"] = options.teacher_concurrency
    return ChatTeacher(
        options.teacher,
        read_descriptions(options.classes, options.encoding),
        base_url=options.teacher_url,
        instructions=options.teacher_instructions,
        **parameters,
    )


def timeout_of(options: Namespace) -> float:
    return options.teacher_timeout or options.usual_teacher_timeout


def bound_of(options: Namespace) -> tuple[float, float]:
    """Return the share of the labels that may differ, and the chance that this holds."""
    share = options.max_disagreement
    return (
        DEFAULT_MAX_DISAGREEMENT if share is None else share,
        options.assurance or DEFAULT_ASSURANCE,
    )
