"""Running blocks of work on the thread pool."""

import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from foldwise.threads import concatenate_blocks, even_slices, map_blocks, one_blas_thread, thread_count


def test_outputs_keep_their_order_and_nested_work_starts_no_threads():
    def work(block):
        time.sleep(0.002 * (block % 3))
        return block, thread_count(4), threading.get_ident()

    blocks, counts, threads = zip(*map_blocks(work, range(20), 3), strict=True)
    assert (blocks, set(counts)) == (tuple(range(20)), {1})
    assert 1 < len(set(threads)) <= 3
    assert thread_count(4) == 4


def test_the_first_block_to_fail_is_reported_and_the_rest_are_skipped():
    started = []

    def work(block):
        started.append(block)
        time.sleep(0.05 * (block == 2))
        if block >= 2:
            raise ValueError(f"block {block}")

    with pytest.raises(ValueError, match="block 2"):
        map_blocks(work, range(100), 2)
    assert len(started) <= 4


@pytest.mark.parametrize("rows", [0, 1, 10, 11, 29, 100])
def test_concatenated_blocks_cover_every_row_once(rows):
    blocks = even_slices(rows, 10)
    assert max(block.stop - block.start for block in blocks) <= 10
    np.testing.assert_array_equal(concatenate_blocks(np.arange(rows).__getitem__, blocks, 2), np.arange(rows))


def blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_the_blas_limit_lasts_until_the_outermost_exit():
    import scipy.linalg  # noqa: F401  Load SciPy's BLAS first, so that the limit of 2 applies to it too.

    with threadpool_limits(2, "blas"):
        before = blas_thread_counts()
        with one_blas_thread:
            with one_blas_thread:
                pass
            assert blas_thread_counts() <= {1}
        assert blas_thread_counts() == before
