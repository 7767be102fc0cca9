"""Prefix codes. A code is a dict from each symbol to its codeword, a string of 0s and 1s."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from bitarray import bitarray, decodetree, util

from foldwise.errors import InputError
from foldwise.info.distributions import Distribution, check_distribution, named_outcomes


def huffman_code(distribution: Distribution, *, from_counts: bool = False) -> dict[Any, str]:
    """The prefix code with the shortest mean length. An array's symbols are its positions, from 0.

    A symbol of probability 0 gets no codeword, and a lone symbol gets one bit.

    >>> huffman_code({"a": 1 / 2, "b": 1 / 4, "c": 1 / 8, "d": 1 / 8})
    {'a': '0', 'b': '10', 'c': '110', 'd': '111'}
    """
    probabilities = _nonzero_probabilities(distribution, from_counts)
    codewords = util.huffman_code(probabilities)
    return {symbol: codewords[symbol].to01() for symbol in probabilities}


def expected_length(code: Mapping[Any, str], distribution: Distribution, *, from_counts: bool = False) -> float:
    """The mean codeword length in bits under `distribution`. Infinite if a possible symbol has no codeword.

    >>> expected_length(huffman_code([1 / 8, 1 / 4, 1 / 2, 1 / 8]), [1 / 2, 1 / 4, 1 / 8, 1 / 8])
    2.5
    """
    codewords = _check_code(code)
    probabilities = _nonzero_probabilities(distribution, from_counts)
    if named_outcomes(distribution) is None and any(isinstance(symbol, str) for symbol in codewords):
        raise InputError("The code names its symbols, so give the distribution as a mapping from those names.")
    if any(symbol not in codewords for symbol in probabilities):
        return math.inf
    return math.fsum(probability * len(codewords[symbol]) for symbol, probability in probabilities.items())


def encode(code: Mapping[Any, str], message: Iterable[Any]) -> bitarray:
    """The concatenated codewords of a message's symbols.

    >>> encode({"a": "0", "b": "10", "c": "11"}, "abca")
    bitarray('010110')
    """
    codewords = _check_code(code)
    bits = bitarray()
    try:
        bits.encode(codewords, message)
    except (ValueError, TypeError) as error:
        raise InputError(f"The message must be a sequence of the code's symbols: {error}.") from None
    return bits


def decode(code: Mapping[Any, str], bits: bitarray | str) -> list[Any]:
    """The symbols encoded in `bits`, which is a bitarray or a string of 0s and 1s.

    >>> decode({"a": "0", "b": "10", "c": "11"}, "010110")
    ['a', 'b', 'c', 'a']
    """
    codewords = _check_code(code)
    if not isinstance(bits, bitarray | str):
        # Bytes are padded, and the padding would decode as further symbols.
        raise InputError(f"bits must be a bitarray or a string of 0s and 1s, not {type(bits).__name__}.")
    try:
        return list(bitarray(bits).decode(codewords))
    except ValueError as error:
        raise InputError(f"These bits are cut short, or not written in this code: {error}.") from None


def _nonzero_probabilities(distribution: Distribution, from_counts: bool) -> dict[Any, float]:
    """The probability of each symbol that can occur."""
    probabilities = check_distribution("distribution", distribution, (-1,), from_counts)
    if probabilities.ndim != 1:
        raise InputError(f"distribution has shape {probabilities.shape}, but a code is for a single distribution.")
    symbols = named_outcomes(distribution) or range(len(probabilities))
    return {
        symbol: probability
        for symbol, probability in zip(symbols, probabilities.tolist(), strict=True)
        if probability > 0
    }


def _check_code(code: Mapping[Any, str]) -> dict[Any, bitarray]:
    """The code with its codewords as bitarrays, after checking that it is a prefix code."""
    rule = "code must map symbols to strings of 0s and 1s, none of which begins another, as huffman_code gives"
    if not isinstance(code, Mapping) or not all(isinstance(word, str | bitarray) for word in code.values()):
        raise InputError(f"{rule}. It is the first argument.")
    try:
        codewords = {symbol: bitarray(word) for symbol, word in code.items()}
        decodetree(codewords)
    except ValueError as error:
        raise InputError(f"{rule}: {error}.") from None
    return codewords
