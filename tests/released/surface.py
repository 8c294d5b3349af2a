"""What users can name: functions and their parameters, commands and their flags, and the keys of JSON."""

import inspect
import json
from importlib import import_module

import click

from released.jobs import run
from warpcli.cli import main

_OF_THE_MACHINE = {"cuda.reason"}


def python_surface():
    """One line for each public name and each of its parameters."""
    for module_name in ("warpcli", "warpcli.functional"):
        module = import_module(module_name)
        for name in module.__all__:
            yield f"{module_name}.{name}"
            if not inspect.isclass(getattr(module, name)):
                yield from (f"{module_name}.{name}({each})" for each in _parameters(getattr(module, name)))


def _parameters(function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        yield parameter.name
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{parameter.name} in place {place}"
        if parameter.default is not parameter.empty:
            yield f"{parameter.name}={parameter.default!r}"


def commands(command=main, words=()):
    """The words of every command, with the command."""
    yield words, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*words, name))


def command_surface():
    """One line for each command and each spelling of each flag."""
    for words, command in commands():
        name = " ".join(["warp", *words])
        yield name
        for option in command.params:
            if isinstance(option, click.Option):
                value = "" if option.is_flag else " VALUE"
                yield from (f"{name} {flag}{value}" for flag in option.opts + option.secondary_opts)


def json_keys(job):
    keys = _keys(json.loads(run(job, "--json").stdout))
    return sorted(set(keys) - _OF_THE_MACHINE)


def _keys(value, prefix=""):
    if isinstance(value, list):
        for each in value:
            yield from _keys(each, prefix)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield prefix + key
            yield from _keys(each, f"{prefix}{key}.")
