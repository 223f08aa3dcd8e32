import pytest

from detection.engine.errors import RefusalError
from detection.engine.threads import ahead


def test_items_made_ahead_come_in_order_and_so_does_their_failure():
    def items():
        yield from (0, 1, 2)
        raise RefusalError("Line 4 is too long.")

    seen = []
    with pytest.raises(RefusalError, match="Line 4"):
        seen.extend(ahead(items()))
    assert seen == [0, 1, 2]


def test_no_more_than_one_item_is_made_ahead():
    rest = iter(range(100))
    made = ahead(rest)
    assert next(made) == 0
    made.close()
    assert next(rest) == 2
