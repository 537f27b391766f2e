"""What `label`, `serve` and `labels` share: reading a pool, and fixing the list of classes."""

from argparse import Namespace

from .._active.store.pool_file import PoolFile
from .._io.labels import read_descriptions
from .._protocol import OnlineTextClassifier
from ._options import set_encoder
from ._summary import describe_columns
from ._terminal import progress, say
from ._text_files import documents_for, records_for, sample_of


def set_encoder_and_classes(model: OnlineTextClassifier, options: Namespace) -> list[str] | None:
    """Apply --encoder and --classes, and return the classes that it names.

    Their descriptions serve only a model with an encoder.
    """
    if options.classes == "-":
        raise ValueError("--classes needs the name of a file")
    has_encoder = options.encoder is not None or model.encoder is not None
    set_encoder(model, options if has_encoder else Namespace(**vars(options) | {"classes": None}))
    return options.classes and list(read_descriptions(options.classes, options.encoding))


def read_pool(model: OnlineTextClassifier, options: Namespace) -> PoolFile:
    with progress("reading"):
        reader = documents_for(model, options, needs_labels=False)
        rows = list(reader)
        records = records_for(model, reader, sample_of(rows))
        documents = [records.reduced(row) for row in rows]
    if column_uses := records.uses():
        say(*describe_columns(column_uses))
    return PoolFile(
        name=reader.name,
        rows=rows,
        documents=documents,
        to_input=records,
        columns=reader.names,
        role_keys=[reader.id, *reader.labels],
    )
