"""Keeps the copies of one saved kernel from drawing the same random numbers."""

import functools
import os
import random
import sys
from collections.abc import Callable
from typing import Any


class Seeds:
    """A generator that a cell has seeded is left alone, so its sequence goes on in every copy."""

    def __init__(self) -> None:
        self._is_chosen = False
        self._seed = random.seed
        for name in ("seed", "setstate"):
            setattr(random, name, self._watched(getattr(random, name)))

    def _watched(self, function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def watched(*args: Any, **options: Any) -> None:
            function(*args, **options)
            self._is_chosen = any(value is not None for value in (*args, *options.values()))

        return watched

    def renew(self) -> None:
        if not self._is_chosen:
            self._seed()
        if numpy_random := sys.modules.get("numpy.random"):
            generator = numpy_random.get_bit_generator()
            # numpy.random.seed() discards the sequence that the generator was made from.
            if isinstance(generator, numpy_random.MT19937) and getattr(generator, "seed_seq", None):
                generator.state = numpy_random.MT19937().state
        if tempfile := sys.modules.get("tempfile"):
            vars(tempfile)["_name_sequence"] = None

    def renew_keys(self) -> None:
        """Only before the first cell, since processes that a cell has started share this key."""
        if process := sys.modules.get("multiprocessing.process"):
            process.current_process().authkey = os.urandom(32)
