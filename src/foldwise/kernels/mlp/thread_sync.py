"""Threads that share each step of one fit, meeting inside compiled code because a step takes microseconds.

The leader posts a round, and every shard of it is done by whichever thread claims it first. So the leader never
waits long for a thread that is not running. A cache line can take a quarter of a microsecond to pass between cores,
so all that a thread must tell another lies on one line, and its claim on a line that others seldom read.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types

from foldwise.arrays import Array
from foldwise.kernels.jit.decorators import inlined, intrinsic
from foldwise.kernels.mlp.state import POSTED, SHARD
from foldwise.kernels.simd.memory import Pointer, address, pointer_as
from foldwise.kernels.simd.vector import call_llvm

DISMISSED = -1
_DONE, _CLAIMED = (SHARD.fields[name][1] // 8 for name in ("done", "claimed"))  # type: ignore[index]
# A look takes about a nanosecond. After so many, the leader stops counting on a thread to have begun its shard...
_HOPEFUL_LOOKS = 4_000
# ...and after so many, a waiting thread offers its core to others.
_PATIENT_LOOKS = 50_000

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("foldwise_yield", ctypes.cast(_yield, ctypes.c_void_p).value)


def dismiss(rounds: Array) -> None:
    rounds["number"][POSTED] = DISMISSED


@intrinsic
def _read(typing: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda context, builder, _, values: builder.load_atomic(values[0], "acquire", 8)


@intrinsic
def _publish(typing: Any, pointer: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store_atomic(values[1], values[0], "release", 8)

    return types.void(pointer, types.int64), emit


@intrinsic
def _replace(typing: Any, pointer: Any, expected: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*values, "acq_rel", "acquire"), 1)

    return types.boolean(pointer, types.int64, types.int64), emit


@intrinsic
def _offer_core(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        call_llvm(builder, "foldwise_yield", ir.IntType(32), [])

    return types.void(), emit


@inlined
def _word(records: Array, index: int, word: int) -> Pointer:
    return pointer_as(address(records) + index, np.int64) + word


@inlined
def _next_value(pointer: Pointer, stale: int) -> int:
    looks, value = 0, _read(pointer)
    while value == stale:
        looks, value = looks + 1, _read(pointer)
        if looks > _PATIENT_LOOKS:
            _offer_core()
    return value  # type: ignore[no-any-return]


@inlined
def post(rounds: Array) -> None:
    """Show the other threads the round that the leader has planned."""
    rounds[POSTED] = rounds[0]
    rounds[0].number += 1
    _publish(_word(rounds, POSTED, 0), rounds[0].number)


@inlined
def await_round(rounds: Array, last: int) -> int:
    """The number of a round after `last`, or `DISMISSED`."""
    return _next_value(_word(rounds, POSTED, 0), last)


@inlined
def claim(shards: Array, shard: int, number: int) -> bool:
    flag = _word(shards, shard, _CLAIMED)
    return _read(flag) == number - 1 and _replace(flag, number - 1, number)  # type: ignore[no-any-return]


@inlined
def report_done(shards: Array, shard: int, number: int) -> None:
    _publish(_word(shards, shard, _DONE), number)


@inlined
def is_soon_done(shards: Array, shard: int, number: int) -> bool:
    looks = 0
    while looks < _HOPEFUL_LOOKS and _read(_word(shards, shard, _DONE)) != number:
        looks += 1
    return looks < _HOPEFUL_LOOKS


@inlined
def await_shard(shards: Array, shard: int, number: int) -> None:
    _next_value(_word(shards, shard, _DONE), number - 1)
