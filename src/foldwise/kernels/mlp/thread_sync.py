"""Lock-free synchronisation of the threads of one fit. It is compiled, because a training step takes microseconds.

The leader thread publishes a round, and each shard of it is run by whichever thread claims it first (work stealing).
So the leader never waits long at the barrier for a thread that is not running. A cache line can take a quarter of a
microsecond to pass between cores, so all that one thread tells another is on one line, and its claim is on a line that
the others seldom read.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined, intrinsic
from foldwise.kernels.mlp.state import CURRENT, PUBLISHED, ROUND, SHARD
from foldwise.kernels.simd.memory import Pointer, address, pointer_cast
from foldwise.kernels.simd.vector import call_llvm

SHUTDOWN = -1
"""The round number that tells the workers to return."""

# A spin takes about a nanosecond. After this many, the leader tries to steal the shard that it is waiting for.
_SPINS_BEFORE_STEALING = 4_000
# After this many, a waiting thread yields its core to others.
_SPINS_BEFORE_YIELDING = 50_000


def _word_index(record: np.dtype[Any], field: str) -> int:
    """The offset of a field in its record, in 64-bit words."""
    assert record.fields is not None
    return record.fields[field][1] // 8


_NUMBER = _word_index(ROUND, "number")
_LAST_DONE = _word_index(SHARD, "last_done")
_LAST_CLAIMED = _word_index(SHARD, "last_claimed")

if sys.platform == "win32":
    _os_yield = ctypes.windll.kernel32.SwitchToThread
else:
    _os_yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("foldwise_yield", ctypes.cast(_os_yield, ctypes.c_void_p).value)


def shut_down_workers(rounds: Array) -> None:
    """Tell the workers to return, without waiting for them. Python calls this."""
    rounds["number"][PUBLISHED] = SHUTDOWN


@intrinsic
def _load_acquire(typing: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(arguments[0], "acquire", 8)

    return types.int64(pointer), emit


@intrinsic
def _store_release(typing: Any, pointer: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store_atomic(arguments[1], arguments[0], "release", 8)

    return types.void(pointer, types.int64), emit


@intrinsic
def _compare_and_swap(typing: Any, pointer: Any, expected: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*arguments, "acq_rel", "acquire"), 1)

    return types.boolean(pointer, types.int64, types.int64), emit


@intrinsic
def _yield_thread(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        call_llvm(builder, "foldwise_yield", ir.IntType(32), [])

    return types.void(), emit


@inlined
def _field_pointer(records: Array, index: int, word_index: int) -> Pointer:
    return pointer_cast(address(records) + index, np.int64) + word_index


@inlined
def _wait_for_change(pointer: Pointer, old_value: int) -> int:
    """Spin until the int64 at `pointer` is not `old_value`, and return it."""
    spins = 0
    value = _load_acquire(pointer)
    while value == old_value:
        spins += 1
        value = _load_acquire(pointer)
        if spins > _SPINS_BEFORE_YIELDING:
            _yield_thread()
    return value  # type: ignore[no-any-return]


@inlined
def publish_round(rounds: Array) -> None:
    """Hand the leader's current round to the workers, under the next round number."""
    rounds[PUBLISHED] = rounds[CURRENT]
    rounds[CURRENT].number += 1
    _store_release(_field_pointer(rounds, PUBLISHED, _NUMBER), rounds[CURRENT].number)


@inlined
def wait_for_round(rounds: Array, last_number: int) -> int:
    """The number of a round published after `last_number`, or `SHUTDOWN`."""
    return _wait_for_change(_field_pointer(rounds, PUBLISHED, _NUMBER), last_number)


@inlined
def try_claim(shards: Array, shard: int, number: int) -> bool:
    """True for exactly one thread, which must then run this shard of round `number`."""
    claimed = _field_pointer(shards, shard, _LAST_CLAIMED)
    return _load_acquire(claimed) == number - 1 and _compare_and_swap(claimed, number - 1, number)  # type: ignore[no-any-return]


@inlined
def mark_done(shards: Array, shard: int, number: int) -> None:
    _store_release(_field_pointer(shards, shard, _LAST_DONE), number)


@inlined
def wait_briefly_for_shard(shards: Array, shard: int, number: int) -> bool:
    """Spin for a few microseconds at most, and return whether this shard of round `number` is done."""
    spins = 0
    while spins < _SPINS_BEFORE_STEALING and _load_acquire(_field_pointer(shards, shard, _LAST_DONE)) != number:
        spins += 1
    return spins < _SPINS_BEFORE_STEALING


@inlined
def wait_for_shard(shards: Array, shard: int, number: int) -> None:
    _wait_for_change(_field_pointer(shards, shard, _LAST_DONE), number - 1)
