"""The policies that an agent weighed, and why."""

import math
from typing import ClassVar

import msgspec
import numpy as np

from ...runtime.arrays import Floats, Ints


class Plan(msgspec.Struct, frozen=True):
    """A number for each policy, in pymdp's order, after an axis of agents if there are many."""

    policies: Ints  # (policy, step, control)
    probability: Floats
    utility: Floats
    state_info_gain: Floats
    param_info_gain: Floats
    actions: int  # how many first actions there are; the policies of each lie together

    NUMBERS: ClassVar = (
        "probability",
        "expected_free_energy",
        "utility",
        "state_info_gain",
        "param_info_gain",
    )

    @classmethod
    def of(cls, result: Floats, controls: tuple[int, ...], depth: int) -> "Plan":
        numbers, *rest = np.split(result, 5, axis=-1)
        digits = np.empty((*numbers.shape, depth, len(controls)), np.int64)
        left = numbers.astype(np.int64)
        for step, control in reversed(list(np.ndindex(depth, len(controls)))):
            left, digits[..., step, control] = np.divmod(left, controls[control])
        return cls(digits, rest[0], rest[1], rest[2], rest[3], math.prod(controls))

    @property
    def expected_free_energy(self) -> Floats:
        """G, of which less is better. pymdp's `neg_efe` is its negative."""
        return 0.0 - (self.utility + self.state_info_gain + self.param_info_gain)

    def by_action(self) -> "Plan":
        """For each first action, its whole probability, and its likeliest policy's terms."""
        each = self.probability.shape[-1] // self.actions
        shape = (*self.probability.shape[:-1], self.actions, each)
        shares = self.probability.reshape(shape)
        # Shares can underflow to zero, so the lower expected free energy decides among equals.
        likeliest = np.lexsort((self.expected_free_energy.reshape(shape), -shares))[..., :1]
        terms = [
            np.take_along_axis(term.reshape(shape), likeliest, -1)[..., 0]
            for term in (self.utility, self.state_info_gain, self.param_info_gain)
        ]
        whole = np.add.accumulate(shares, -1)[..., -1]
        first = self.policies[..., ::each, :1, :]
        return Plan(first, whole, terms[0], terms[1], terms[2], self.actions)
