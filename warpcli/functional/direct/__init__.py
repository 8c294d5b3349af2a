"""The usual calls and their first gradients, straight to the kernels.

Checking a small call and passing it through torch's machinery take longer than running it. So what is settled for one
call serves every later one with the same options and the same kinds of tensors. Whatever is unusual goes through the
operator each time.
"""

from typing import Generic, TypeVar

Caller = TypeVar("Caller")

_PLAIN_TYPES = frozenset([str, int, float, bool, type(None)])
_MOST_OPTIONS = 256
_MOST_KINDS = 16


class Callers(dict[tuple, list[Caller]], Generic[Caller]):
    """What has been settled for each kind of tensor, under the options as a user gave them."""

    def keep(self, options: tuple, caller: Caller) -> None:
        if len(self) >= _MOST_OPTIONS:
            self.clear()
        self[options] = [caller, *self.get(options, ())][:_MOST_KINDS]


def is_plain(option: object) -> bool:
    """Return whether it can be a key, and cannot change."""
    return all(map(is_plain, option)) if type(option) is tuple else type(option) in _PLAIN_TYPES
