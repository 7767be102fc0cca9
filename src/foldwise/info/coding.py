"""Prefix codes. A code is a dict from each symbol to its codeword, a string of 0s and 1s."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from bitarray import bitarray, decodetree, util

from foldwise.errors import InputError
from foldwise.info import distributions
from foldwise.info.distributions import Distribution


def huffman_code(distribution: Distribution, *, from_counts: bool = False) -> dict[Any, str]:
    """The prefix code with the shortest mean length. An array's symbols are its positions, from 0.

    A symbol of probability 0 gets no codeword, and a lone symbol gets one bit.

    >>> huffman_code({"a": 1 / 2, "b": 1 / 4, "c": 1 / 8, "d": 1 / 8})
    {'a': '0', 'b': '10', 'c': '110', 'd': '111'}
    """
    shares = _possible_symbols(distribution, from_counts)
    words = util.huffman_code(shares)
    return {symbol: words[symbol].to01() for symbol in shares}


def expected_length(code: Mapping[Any, str], distribution: Distribution, *, from_counts: bool = False) -> float:
    """The mean bits a symbol when symbols follow `distribution`: infinite if a possible one has no codeword.

    >>> expected_length(huffman_code([1 / 8, 1 / 4, 1 / 2, 1 / 8]), [1 / 2, 1 / 4, 1 / 8, 1 / 8])
    2.5
    """
    words, shares = _codewords(code), _possible_symbols(distribution, from_counts)
    if distributions.by_outcome(distribution) is None and any(isinstance(symbol, str) for symbol in words):
        raise InputError("The code names its symbols, so give the distribution as a mapping from those names.")
    return math.fsum(share * (len(words[symbol]) if symbol in words else math.inf) for symbol, share in shares.items())


def encode(code: Mapping[Any, str], message: Iterable[Any]) -> bitarray:
    """The codewords of a message's symbols, end to end.

    >>> encode({"a": "0", "b": "10", "c": "11"}, "abca")
    bitarray('010110')
    """
    words, bits = _codewords(code), bitarray()
    try:
        bits.encode(words, message)
    except (ValueError, TypeError) as error:
        raise InputError(f"The message must be a sequence of the code's symbols: {error}.") from None
    return bits


def decode(code: Mapping[Any, str], bits: bitarray | str) -> list[Any]:
    """The symbols that `bits` spell, given as a bitarray or as a string of 0s and 1s.

    >>> decode({"a": "0", "b": "10", "c": "11"}, "010110")
    ['a', 'b', 'c', 'a']
    """
    words = _codewords(code)
    if not isinstance(bits, bitarray | str):
        # Bytes are padded, and the padding would decode as further symbols.
        raise InputError(f"bits must be a bitarray or a string of 0s and 1s, not {type(bits).__name__}.")
    try:
        return list(bitarray(bits).decode(words))
    except ValueError as error:
        raise InputError(f"These bits are cut short, or not written in this code: {error}.") from None


def _possible_symbols(distribution: Distribution, from_counts: bool) -> dict[Any, float]:
    shares = distributions.distribution("distribution", distribution, (-1,), from_counts)
    if shares.ndim != 1:
        raise InputError(f"distribution has shape {shares.shape}, but a code is for a single distribution.")
    symbols = distributions.by_outcome(distribution) or range(len(shares))
    return {symbol: share for symbol, share in zip(symbols, shares.tolist(), strict=True) if share > 0}


def _codewords(code: Mapping[Any, str]) -> dict[Any, bitarray]:
    rule = "code must map symbols to strings of 0s and 1s, none of which begins another, as huffman_code gives"
    if not isinstance(code, Mapping) or not all(isinstance(word, str | bitarray) for word in code.values()):
        raise InputError(f"{rule}. It is the first argument.")
    try:
        words = {symbol: bitarray(word) for symbol, word in code.items()}
        decodetree(words)
    except ValueError as error:
        raise InputError(f"{rule}: {error}.") from None
    return words
