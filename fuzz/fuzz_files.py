"""Fuzz the command's readers of CSV and JSON Lines. Any error but a ValueError is a bug."""

import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

from cautious import NodeClassifier

with atheris.instrument_imports(include=["cautious"]):
    from cautious._io.documents import Documents
    from cautious.cli._arguments import parse
    from cautious.cli._graph_files import graph_files, read_graph
    from cautious.cli._text_files import text_file

#: The first byte chooses the command, and a form feed separates the nodes from the links.
SEEDS = [
    b'\0Title\nid;Text;label\n1;"a\n""b""";x\n2;c;\n',
    b'\0{"id": 1, "text": "a", "labels": ["x", 2]}\n{"text": null, "label": true}\n',
    b'\1id,label,x,y,z\na,p,"1,234.5",2020-01-02,u\nb,q,(\xe2\x82\xac2),,v\n\fsource,target\na,b\n',
    b"\2id\tlabel\tx\na\tp\t1,5e3\nb\t\t7-\n\fsource;target;w;t\na;b;1,5;k\nb;c;2;j\n",
    b"\0__label__a __label__b some words\nmore\n",
    b"\1id,label,x\na,p,31/12/2025\nb,q,Dec 1 2025 5:30 pm\n\f# links\na\tb\nb  a\n",
]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        first, second = (str(Path(folder, name)) for name in "ab")
        graph = ["nodes", first, second]
        commands = [["text", first], graph, [*graph, "--weight", "w", "--link-type", "t"]]
        options = [*map(parse, commands)]

        def test_one_input(data: bytes) -> None:
            nodes, _, links = data[1:].partition(b"\f")
            Path(first).write_bytes(nodes)
            Path(second).write_bytes(links)
            chosen = options[sum(data[:1]) % len(options)]
            with suppress(ValueError):
                if chosen.command == "text":
                    list(Documents(text_file(chosen), needs_labels=True))
                else:
                    read_graph(graph_files(chosen), NodeClassifier())

        for number, seed in enumerate(SEEDS):
            Path(sys.argv[1], f"seed{number}").write_bytes(seed)
        warnings.simplefilter("ignore", UserWarning)
        atheris.Setup(sys.argv, test_one_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
