"""`foldwise.info` against identities, SciPy, scikit-learn and mpmath."""

import math
from collections import Counter
from itertools import permutations

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import mutual_info_score
from sklearn.metrics.cluster import contingency_matrix, expected_mutual_information

import foldwise as fw
from foldwise import info

DYADIC = [1 / 2, 1 / 4, 1 / 8, 1 / 8]
SHUFFLED = [1 / 8, 1 / 4, 1 / 2, 1 / 8]
many_seeds = pytest.mark.parametrize("seed", range(20))


def two_distributions(seed):
    generator = np.random.default_rng(seed)
    return generator.dirichlet(np.full(generator.integers(2, 40), generator.uniform(0.2, 3)), 2)


def test_reference_values():
    assert_allclose(fw.info.information([0.1, 0.5]), [3.322, 1], atol=5e-4)
    assert info.entropy(DYADIC) == 1.75
    assert [len(word) for word in info.huffman_code(DYADIC).values()] == [1, 2, 3, 3]
    assert info.entropy([1 / 6] * 6) == pytest.approx(2.585, abs=5e-4)
    assert (str(info.entropy([0, 1])), info.entropy([0.5, 0.5])) == ("0.0", 1)
    assert info.cross_entropy(DYADIC, SHUFFLED) == info.expected_length(info.huffman_code(SHUFFLED), DYADIC) == 2.5


def test_a_zero_probability_is_infinitely_costly_in_q_but_not_in_p():
    fair = [0.5, 0.5]
    certain = [1, 0]
    assert (info.cross_entropy(certain, fair), info.cross_entropy(fair, certain)) == (1, math.inf)
    assert (info.kl_divergence(certain, fair), info.kl_divergence(fair, certain)) == (1, math.inf)
    assert info.information(0) == info.perplexity(fair, certain) == math.inf
    assert info.expected_length(info.huffman_code(certain), fair) == math.inf


@many_seeds
def test_cross_entropy_is_entropy_plus_a_positive_divergence(seed):
    p, q = two_distributions(seed)
    assert info.cross_entropy(p, q) == pytest.approx(info.entropy(p) + info.kl_divergence(p, q), rel=1e-13)
    assert info.kl_divergence(p, q) > 0 == info.kl_divergence(p, p)
    assert info.kl_divergence(p, p * (1 + 1e-15 * q)) >= 0
    assert info.cross_entropy(p, q, base=math.e) == pytest.approx(fw.losses.categorical_crossentropy(p, q), rel=1e-13)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("base", [2, math.e, 10])
def test_counts_agree_with_scipy(axis, base):
    p, q = np.random.default_rng(0).integers(1, 9, (2, 3, 4, 5))
    p[0, 0, 0] = 0
    options = {"base": base, "axis": axis}
    assert_allclose(info.entropy(p, from_counts=True, **options), stats.entropy(p, **options))
    assert_allclose(info.kl_divergence(p, q, from_counts=True, **options), stats.entropy(p, q, **options))
    assert_allclose(info.perplexity(p, axis=axis, from_counts=True), np.exp(stats.entropy(p, axis=axis)))
    flat = np.ones(p.shape[axis])
    expected = stats.entropy(p, np.ones(p.shape), **options)
    assert_allclose(info.kl_divergence(p, flat, from_counts=True, **options), expected)


@pytest.mark.parametrize(
    ("p", "q"), [([0.5, 0.5], [0.5 + 2**-22, 0.5 - 2**-22]), ([0.5, 0.5], [1, 5e-324]), ([1, 1e-300], [1e-300, 1])]
)
def test_extremes_agree_with_mpmath(p, q):
    with mpmath.workdps(60):
        divergence = sum(a * mpmath.log(mpmath.mpf(a) / b, 2) for a, b in zip(p, q, strict=True))
        entropy = -sum(a * mpmath.log(a, 2) for a in p)
    assert_allclose(info.kl_divergence(p, q), float(divergence), rtol=1e-8)
    assert_allclose(info.entropy(p), float(entropy), rtol=1e-15)


@many_seeds
def test_joint_measures_obey_the_chain_rule(seed):
    counts = np.random.default_rng(seed).integers(0, 4, (2, 4, 6))
    counts[:, 0] = 0
    joint = counts / counts.sum(axis=(1, 2), keepdims=True)
    both = info.joint_entropy(joint)
    assert_allclose(both, info.entropy(joint.sum(axis=2)) + info.conditional_entropy(joint))
    assert_allclose(both, info.entropy(joint.sum(axis=1)) + info.conditional_entropy(joint, axis=(2, 1)))
    expected = [mutual_info_score(None, None, contingency=table) for table in counts]
    assert_allclose(info.mutual_information(counts, base=math.e, from_counts=True), expected)
    assert 0 <= info.mutual_information(np.outer(*two_distributions(seed))) < 1e-14


def test_named_outcomes_are_matched_by_name():
    p = {"a": 0.75, "b": 0.25}
    q = {"c": 0.25, "b": 0.5, "a": 0.25}
    assert info.cross_entropy(p, q) == info.cross_entropy(pd.Series(p), pd.Series(q)) == 1.75
    assert list(info.huffman_code(pd.Series(p))) == ["a", "b"]


@many_seeds
def test_a_huffman_code_is_within_a_bit_of_the_entropy_and_round_trips(seed):
    p, q = two_distributions(seed)
    code = info.huffman_code(p)
    assert info.entropy(p) <= info.expected_length(code, p) < info.entropy(p) + 1
    assert info.expected_length(info.huffman_code(q), p) >= info.expected_length(code, p) - 1e-12
    message = np.random.default_rng(seed).choice(len(p), 200, p=p)
    bits = info.encode(code, message)
    assert info.decode(code, bits) == info.decode(code, bits.to01()) == message.tolist()
    assert len(bits) == pytest.approx(200 * info.expected_length(code, Counter(message), from_counts=True))


@pytest.mark.parametrize("message", ["aaaa", "abracadabra", [None, 1, "1", (2, 3), None]])
def test_any_symbols_round_trip(message):
    code = info.huffman_code(Counter(message), from_counts=True)
    assert info.decode(code, info.encode(code, message)) == list(message)
    assert info.decode(code, info.encode(code, [])) == []


def test_entropy_estimates_follow_their_formulas():
    frequencies = np.array([5, 2, 2, 1, 1]) / 11
    coverage_adjusted = frequencies * 9 / 11
    expected = {
        "plug_in": stats.entropy(frequencies),
        "miller_madow": stats.entropy(frequencies) + 4 / 22,
        "chao_shen": -(coverage_adjusted * np.log(coverage_adjusted) / (1 - (1 - coverage_adjusted) ** 11)).sum(),
    }
    numbers = [np.nan, 1, 7, np.nan, 3, np.nan, -4, np.nan, 1, 7, float("nan")]
    for method, nats in expected.items():
        for samples in ("abracadabra", pl.Series(list("abracadabra")), numbers, np.array(numbers)):
            assert info.estimate_entropy(samples, method, base=math.e) == pytest.approx(nats)
        assert info.estimate_entropy("aaa", method) == info.estimate_entropy("a", method) == 0
    assert math.log2(5) < info.estimate_entropy(range(5), "chao_shen") < math.inf


def test_corrections_reduce_the_bias():
    draws = np.random.default_rng(0).integers(64, size=(100, 80))
    methods = ("plug_in", "miller_madow", "chao_shen")
    errors = [abs(np.mean([info.estimate_entropy(row, method) for row in draws]) - 6) for method in methods]
    assert errors[0] > errors[1] > errors[2]


def test_estimated_mutual_information_subtracts_the_mean_over_permutations():
    x = [0, 0, 0, 1, 1, 2]
    y = [0, 0, 0, 1, 1, 1]
    by_chance = np.mean([mutual_info_score(x, order) for order in set(permutations(y))])
    assert info.estimate_mutual_information(x, y, base=math.e) == pytest.approx(mutual_info_score(x, y) - by_chance)


@pytest.mark.parametrize("levels", [2, 30, 2000])
def test_estimated_mutual_information_matches_scikit_learn_and_ignores_noise(levels):
    generator = np.random.default_rng(levels)
    x, noise = generator.geometric(1 / levels, (2, 5000))
    y = x % 3 + generator.integers(2, size=5000)
    expected = mutual_info_score(x, y) - expected_mutual_information(contingency_matrix(x, y, sparse=True), 5000)
    assert info.estimate_mutual_information(x, y, base=math.e) == pytest.approx(expected, rel=1e-8)
    assert 0 <= info.estimate_mutual_information(noise, y) < 0.03
    assert info.estimate_mutual_information(np.arange(5000), y) == 0


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda: info.entropy([3, 1]), r"p\[0\] is 3.*from_counts=True"),
        (lambda: info.entropy([0.5, 0.4]), "p sums to 0.9"),
        (lambda: info.entropy([[0.2, 0.4], [0.8, 0.6]]), r"Distribution \[0\] of p sums to 0.6.*axis="),
        (lambda: info.entropy([0.5, np.nan]), "is NaN"),
        (lambda: info.entropy([2, -1], from_counts=True), "a count is finite and at least 0"),
        (lambda: info.entropy([0, 0], from_counts=True), "total above 0"),
        (lambda: info.entropy(["a", "b"]), "estimate_entropy"),
        (lambda: info.entropy(0.5), r"shape \(\)"),
        (lambda: info.entropy([]), "sums to 0"),
        (lambda: info.entropy([1], base=1), "base must be"),
        (lambda: info.information(1.5), r"lies in \[0, 1\]"),
        (lambda: info.cross_entropy([0.5, 0.5], [1]), "2 outcomes and q has 1"),
        (lambda: info.cross_entropy([[0.5, 0.5]], np.eye(2)), "same shape"),
        (lambda: info.kl_divergence({"a": 1}, [1]), "both as mappings"),
        (lambda: info.mutual_information([0.5, 0.5]), r"shape \(2,\)"),
        (lambda: info.estimate_entropy([]), "empty"),
        (lambda: info.estimate_entropy(Counter("aab")), "list the observations"),
        (lambda: info.estimate_entropy(np.eye(2)), "one sequence"),
        (lambda: info.estimate_entropy("ab", "chao"), "chao_shen"),
        (lambda: info.estimate_mutual_information("ab", "abc"), "in pairs"),
        (lambda: info.encode({"a": "0"}, "ab"), "'b'"),
        (lambda: info.encode({"a": "0", "b": "01"}, "ab"), "begins another"),
        (lambda: info.encode("ab", {"a": "0", "b": "1"}), "first argument"),
        (lambda: info.decode({"a": "0", "b": "10"}, "01"), "cut short"),
        (lambda: info.decode({"a": "0", "b": "1"}, b"\x00"), "not bytes"),
        (lambda: info.expected_length({"a": "0", "b": "1"}, [0.5, 0.5]), "as a mapping"),
    ],
)
def test_the_message_names_the_cause(call, pattern):
    with pytest.raises(fw.InputError, match=pattern):
        call()


def test_long_distributions_and_samples():
    random = np.random.default_rng(0)
    p, q = random.dirichlet(np.ones(100_001), 2)
    p[:1000] = 0
    p /= p.sum()
    assert info.entropy(p, base=math.e) == pytest.approx(stats.entropy(p), rel=1e-13)
    assert info.kl_divergence(p, q, base=math.e) == pytest.approx(stats.entropy(p, q), rel=1e-13)
    symbols = random.integers(9, size=300_001)
    assert info.estimate_entropy(symbols, "plug_in") == pytest.approx(stats.entropy(np.bincount(symbols), base=2))
