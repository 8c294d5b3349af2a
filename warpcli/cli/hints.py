"""Readers and writers serve every command, and advise flags that only some have. Here that advice is taken out."""

import re
from collections.abc import Iterator, Sequence

import click

_FLAG = re.compile(r"(?<![^\s(])--[a-z][a-z-]*(?![\w/]|\.\w)")
_ASIDE = re.compile(r" \([^()]*\)")
_BEFORE_CLAUSE = re.compile(r"(?<=[.?])(?=\s)|(?=; |, or )")
_ANOTHER_COMMAND = re.compile(r"\bwarp \S")


def without_absent_flags(program: click.Group, words: Sequence[str], message: str) -> str:
    """The message, less each aside or later clause that advises a flag which the command in `words` lacks."""
    named = set(_FLAG.findall(message))
    if not named:
        return message
    ours = {flag for command in _commands(program) for flag in _flags(command)}  # the others are other programs'
    absent = (named & ours) - _flags(_chosen(program, words))

    def misleads(text: str) -> bool:
        return bool(absent.intersection(_FLAG.findall(text))) and not _ANOTHER_COMMAND.search(text)

    first, *later = _BEFORE_CLAUSE.split(_ASIDE.sub(lambda aside: "" if misleads(aside[0]) else aside[0], message))
    kept = [first]
    for clause in later:
        if not misleads(clause):
            kept.append(_continued(kept[-1], clause))
        elif clause.endswith(".") and not kept[-1].endswith((".", "?")):
            kept.append(".")
    return "".join(kept)


def _continued(before: str, clause: str) -> str:
    """A clause whose sentence has lost its start begins a sentence of its own."""
    if before.endswith((".", "?")) and clause.startswith((";", ",")):
        return " Or " + clause.removeprefix("; ").removeprefix(", or ")
    return clause


def _commands(group: click.Group) -> Iterator[click.Command]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from _commands(command)
        elif command:
            yield command


def _chosen(command: click.Command, words: Sequence[str]) -> click.Command:
    if isinstance(command, click.Group) and words and (inner := command.get_command(click.Context(command), words[0])):
        return _chosen(inner, words[1:])
    return command


def _flags(command: click.Command) -> set[str]:
    return {flag for param in command.params for flag in (*param.opts, *param.secondary_opts)}
