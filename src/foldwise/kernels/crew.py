"""Threads that share each step of one fit, meeting inside compiled code because a step takes microseconds.

The leader announces a round, and every shard of it is done by whichever thread claims it first. So the leader
never waits for a thread that is not running, and alone it simply does them all.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types

from foldwise.arrays import Array
from foldwise.kernels.compilation import inlined, intrinsic
from foldwise.kernels.memory import address
from foldwise.kernels.processor import aligned_zeros
from foldwise.kernels.vector import call_llvm

DISMISSED = -1
# The board has a row for the leader's round, and one for each shard. Rows are far enough apart to share no cache line.
_ROW = 16
_CLAIMED, _DONE = 0, 1
# Some tens of microseconds, after which a waiting thread offers its core to others.
_PATIENT_LOOKS = 50_000

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("foldwise_yield", ctypes.cast(_yield, ctypes.c_void_p).value)


def new_board(shards: int) -> Array:
    return aligned_zeros((1 + shards) * _ROW, np.int64).reshape(-1, _ROW)


def dismiss(board: Array) -> None:
    board[0, 0] = DISMISSED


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
def _next_value(pointer: Any, stale: int) -> int:
    looks, value = 0, _read(pointer)
    while value == stale:
        looks, value = looks + 1, _read(pointer)
        if looks > _PATIENT_LOOKS:
            _offer_core()
    return value  # type: ignore[no-any-return]


@inlined
def last_round(board: Array) -> int:
    return int(board[0, 0])


@inlined
def announce(board: Array) -> None:
    _publish(address(board), last_round(board) + 1)


@inlined
def await_round(board: Array, last: int) -> int:
    """The number of a round after `last`, or `DISMISSED`."""
    return _next_value(address(board), last)


@inlined
def claim(board: Array, shard: int, number: int) -> bool:
    flag = address(board) + ((1 + shard) * _ROW + _CLAIMED)
    return _read(flag) == number - 1 and _replace(flag, number - 1, number)  # type: ignore[no-any-return]


@inlined
def report_done(board: Array, shard: int, number: int) -> None:
    _publish(address(board) + ((1 + shard) * _ROW + _DONE), number)


@inlined
def await_shard(board: Array, shard: int, number: int) -> None:
    _next_value(address(board) + ((1 + shard) * _ROW + _DONE), number - 1)
