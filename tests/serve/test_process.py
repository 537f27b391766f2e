"""A real process: kills, signals, a second process, and files that cannot grow."""

import signal
import socket
import sys
from pathlib import Path

import pytest

from cautious import load
from cautious.cli import main

from .conftest import TICKETS, serving
from .processes import RESTLESS, Ledger, fetch, running

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def test_kills_under_load_lose_no_label_and_double_none(capsys):
    ledger = Ledger([(row["text"], row["label"]) for row in TICKETS])
    for is_last in False, False, True:
        with running("m", script=RESTLESS) as service:
            ledger.audit(service)
            if is_last:
                assert main(["serve", "m", "--port", "0"]) == 1
            else:
                ledger.kill_under_load(service)
    assert (ledger.n_lost, ledger.n_doubled) == (0, 0) and ledger.n_acknowledged > 10
    assert "already being served" in capsys.readouterr().err


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_stops_it_with_all_saved(name, folder):
    with running("m") as service:
        service.call("POST", "/labels", TICKETS[:5])
        service.process.send_signal(getattr(signal, name))
        assert service.process.communicate()[1] == "" and service.process.returncode == 0
    assert load("m").n_learned_ == 5
    assert not [*folder.glob(".m*"), *folder.glob("*-wal")]


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows has Ctrl-Break")
def test_ctrl_break_stops_it_with_all_saved():
    script = (
        "import os, signal, sys, threading, time, cautious.cli\n"
        "def press():\n"
        "    while not os.path.exists('pressed'):\n"
        "        time.sleep(0.05)\n"
        "    signal.raise_signal(signal.SIGBREAK)\n"
        "threading.Thread(target=press, daemon=True).start()\n"
        "sys.exit(cautious.cli.main())"
    )
    with running("m", script=script) as service:
        service.call("POST", "/labels", TICKETS[:5])
        Path("pressed").touch()
        assert service.process.communicate()[1] == "" and service.process.returncode == 0
    assert load("m").n_learned_ == 5 and not [*Path().glob("*-wal")]


@posix
def test_files_that_cannot_grow():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2**18, 2**18))"
    with running("m", script=limit + RESTLESS) as service, service.connect() as connection:
        statuses = [fetch(connection, "POST", "/labels", row)[0] for row in TICKETS[:60]]
        assert {*statuses} == {200, 503}
        assert service.call("GET", "/status")["n_learned"] == statuses.count(200)
    with serving() as client:
        assert client.n_learned == statuses.count(200)


def test_a_port_in_use(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "m", "--port", str(port := taken.getsockname()[1])]) == 1
    assert f"cannot listen on 127.0.0.1, port {port}" in capsys.readouterr().err
