"""Random number streams that depend on a seed and labels, never on job order or the number of cores."""

import hashlib
import json

import numpy as np


def generator(seed: int, *names: str | int) -> np.random.Generator:
    """Create the random number generator of one stream.

    Args:
        seed: The run's seed.
        *names: Labels that identify the stream, such as a purpose, an animal's name and a replicate index. They are
            fixed stream identifiers: they are hashed into the seed, so rewording one changes every draw from the
            stream, and the results with it.

    Returns:
        A generator seeded with the SHA-256 digest of `seed` and `names`.
    """
    digest = hashlib.sha256(json.dumps([seed, *names]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest, "little"))
