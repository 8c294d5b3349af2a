"""No message advises a flag that its command lacks."""

import re

import click
import numpy as np
import pytest

from support.cli import refused
from warpcli.cli import main
from warpcli.cli.hints import without_absent_flags


def every_command(group=main, words=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from every_command(command, (*words, name))
        else:
            yield (*words, name), {flag for param in command.params for flag in param.opts if flag.startswith("--")}


FLAGS = dict(every_command())


@pytest.mark.parametrize("words", FLAGS, ids=" ".join)
def test_each_command_keeps_just_the_advice_that_it_can_take(words):
    every_flag = sorted(set().union(*FLAGS.values()))
    advice = [f"Try {flag} (or {flag} again)." for flag in every_flag]
    message = without_absent_flags(main, words, " ".join(["a.png: it is wrong.", *advice]))
    assert set(re.findall(r"--[a-z-]+", message)) == FLAGS[words]
    assert message.startswith("a.png: it is wrong.")


@pytest.mark.parametrize(
    ("message", "left"),
    [
        ("a: it is large. Crop it, or give --memory.", "a: it is large. Crop it."),
        ("a: it is large. Give --memory 2G, or crop it.", "a: it is large. Or crop it."),
        ("a: it is odd; --mode helps. Look again.", "a: it is odd. Look again."),
        ("a: it is odd. Give the field from topup --dfout.", None),
        ("a: it is odd. Run: warp a.png --mode label", None),
        ("--mode: there is no such file. Is it --mode.png?", None),
    ],
)
def test_the_rest_of_a_message_stays_whole(message, left):
    assert without_absent_flags(main, ["info"], message) == (left or message)


def test_a_writer_advises_dtype_only_where_there_is_one(here):
    np.save("flow.npy", np.zeros((5, 6, 2)))
    np.save("floats.npy", np.zeros((5, 6)))
    assert "--dtype" in refused("floats.npy", "-t", "flow.npy", "-o", "out.png")
    for words in (("jacobian", "flow.npy"), ("compare", "flow.npy", "flow.npy")):
        message = refused("field", *words, "-o", "out.png")
        assert "cannot hold float32 values. This result fits in" in message
        assert "--dtype" not in message
