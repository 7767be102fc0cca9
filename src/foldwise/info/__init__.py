"""Information theory: entropies of distributions, estimates from samples, and prefix codes. In bits by default."""

from foldwise.info.coding import decode, encode, expected_length, huffman_code
from foldwise.info.estimates import estimate_entropy, estimate_mutual_information
from foldwise.info.measures import (
    conditional_entropy,
    cross_entropy,
    entropy,
    information,
    joint_entropy,
    kl_divergence,
    mutual_information,
    perplexity,
)

__all__ = [
    "conditional_entropy",
    "cross_entropy",
    "decode",
    "encode",
    "entropy",
    "estimate_entropy",
    "estimate_mutual_information",
    "expected_length",
    "huffman_code",
    "information",
    "joint_entropy",
    "kl_divergence",
    "mutual_information",
    "perplexity",
]
