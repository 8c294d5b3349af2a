import threading

import pytest

from warpcli.io.overlap import behind
from warpcli.threads import thread_limit


@pytest.mark.parametrize("most_waiting", [1, 4])
def test_items_are_used_in_order_and_only_so_many_wait(most_waiting):
    used = []
    leads = []

    def items():
        for item in range(50):
            leads.append(item - len(used))
            yield item

    with thread_limit(2):
        behind(used.append, items(), most_waiting)
    assert used == list(range(50))
    assert max(leads) <= most_waiting


def test_nothing_that_waits_is_used_after_a_failure():
    used = []
    all_wait = threading.Event()

    def items():
        yield from range(3)
        all_wait.set()

    def use(item):
        all_wait.wait(10)
        used.append(item)
        raise OSError("full")

    with thread_limit(2), pytest.raises(OSError, match="full"):
        behind(use, items(), 4)
    assert used == [0]
