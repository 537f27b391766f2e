import re
import subprocess
import sys

import pytest

from cautious.cli import main


def test_the_demo_says_that_it_is_synthetic_and_what_caution_gained():
    command = [sys.executable, "-m", "cautious", "demo"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    gains = [float(gain) for gain in re.findall(r"Caution gained (\S+) points", output)]
    assert "synthetic" in output and len(gains) == 2 and min(gains) > 0


def test_no_arguments_get_a_description_of_each_command(capsys):
    with pytest.raises(SystemExit):
        main([])
    assert "label texts at the terminal" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [[], ["demo", "--seed", "-1"], ["dance"]])
def test_bad_arguments_get_usage(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "usage: cautious" in capsys.readouterr().err
