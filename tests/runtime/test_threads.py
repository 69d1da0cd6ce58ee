import itertools

import pytest

from derive.runtime.threads import in_threads


@pytest.mark.parametrize("threads", [1, 3])
def test_results_come_in_order_and_a_stream_is_read_only_a_little_ahead(threads):
    with in_threads(abs, range(0, -50, -1), threads) as results:
        assert list(results) == list(range(50))
    stream = itertools.count()
    with in_threads(abs, stream, threads) as results:
        assert list(itertools.islice(results, 10)) == list(range(10))
    assert next(stream) <= 10 + 2 * threads


def test_a_job_that_fails_raises_in_its_place():
    with in_threads(lambda x: 1 / x, [1, 0, 2], 2) as results:
        assert next(results) == 1
        with pytest.raises(ZeroDivisionError):
            next(results)
