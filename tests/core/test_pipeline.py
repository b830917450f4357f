import threading
import time

import pytest

from pylsaspk.core.pipeline import map_in_stages


@pytest.mark.parametrize("iterates_on_workers", [False, True])
def test_ordered_stage_sees_items_in_order(rng, iterates_on_workers):
    delays, seen = rng.uniform(0, 0.002, 50), []

    def delay_item(item):
        time.sleep(delays[item])
        return item

    def record_item(item):
        seen.append(item)
        return -item

    results = list(map_in_stages(iter(range(50)), delay_item, record_item, iterates_on_workers))
    assert (seen, results) == (list(range(50)), [-item for item in range(50)])


def test_first_error_is_raised_and_no_thread_remains():
    def reject_item(item):
        if item >= 3:
            raise ValueError(item)

    thread_count = threading.active_count()
    with pytest.raises(ValueError, match=r"^3$"):
        list(map_in_stages(iter(range(50)), reject_item, str, iterates_on_workers=True))
    assert threading.active_count() == thread_count


def test_blocking_source_is_read_on_calling_thread():
    items = (threading.get_ident() for _ in range(20))
    assert set(map_in_stages(items, int, int, iterates_on_workers=False)) == {threading.get_ident()}
