"""The mind `active-inference`: it lives by numbered channels, and learns what they mean.

For each of its body's signals it has two hidden factors: whether there is an *opening* here for
the signal to jump, and how the signal has just *changed*. A last factor is how the *scene* has
changed. It learns how each action moves them all.
"""

import functools
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ...runtime import maths
from ...runtime.arrays import Floats, Ints, read_only
from ...runtime.channels import Act, Endowment, endowed
from ...runtime.cohort_context import CohortContext, CohortSetup
from ...runtime.model import Cohort, column
from .attention import CAUSE, CHANGES, CUE, JUMPS, SCATTER, SCENES, attend
from .model import Beliefs, Model, Own
from .preferences import prefer
from .structure import MAX_BEAM, MAX_DEPTH, setting, whole

#: Prior counts, the same for every action: most do little, but any might be the one that helps.
#: They are light, so that one trial outweighs them.
CHANGE_COUNTS = (0.001, 0.006, 0.06, 0.002, 0.01)
OPENING_COUNTS = ((1.0, 0.25), (0.25, 1.0))
SCENE_COUNTS = (0.24, 0.12, 0.12)
MISREADING = 0.02  # the chance that a cue misleads
TEDIUM = 17.0  # nats of habit against an action that has just been tried to no effect

MEMORY = ("counts", "means", "focus", "upward")
TEMPERAMENT = ("sense_precision", "action_precision", "learning_rate", "forgetting_rate")


@functools.lru_cache(maxsize=32)
def body_model(signals: int, actions: int, policy_len: int, beam: int) -> Model:
    """Factors and modalities alike: every signal's opening, and then every signal's change."""
    cue = np.array([[1 - MISREADING, MISREADING], [MISREADING, 1 - MISREADING]])
    openings = np.multiply.outer(OPENING_COUNTS, np.ones(actions))
    changes = np.multiply.outer(CHANGE_COUNTS, np.ones((2, actions)))
    return Model(
        A=(cue,) * signals + (np.eye(len(CHANGES)),) * signals + (np.eye(len(SCENES)),),
        pB=(openings,) * signals
        + (changes,) * signals
        + (np.multiply.outer(SCENE_COUNTS, np.ones(actions)),),
        A_dependencies=tuple((f,) for f in range(2 * signals + 1)),
        B_dependencies=tuple((f,) for f in range(signals)) * 2 + ((),),
        B_action_dependencies=((0,),) * (2 * signals + 1),
        policy_len=policy_len,
        beam=beam,
        use_param_info_gain=True,
    )


class ActiveInference(Cohort):
    """Knows at birth only which of its channels are its body's, and how it would have them read."""

    learning: bool = True
    #: Whether a child starts with what its parent has learned.
    inherit: bool = True
    policy_len: int = 1
    beam: int = 2
    #: Nats for the leap that it most needs, when it needs it badly.
    preference: float = 32.0
    #: The genome's factors multiply these.
    gamma: float = 1.0
    learning_rate: float = 1.0
    forgetting: float = 0.035

    # From the endowment. A signal is read so that its preferred value is in the upper half.
    signals: Ints = column()
    upward: NDArray[np.bool_] = column()
    preferred: Floats = column()
    weights: Floats = column()
    temperament: Floats = column()
    # What it has learned, and what it last sensed, believed and did. The large ones are narrow,
    # since every column is hashed each tick.
    counts: NDArray[np.float32] = column()
    means: NDArray[np.float32] = column()
    focus: NDArray[np.int32] = column()
    readings: NDArray[np.float32] = column()
    boredom: NDArray[np.float32] = column()
    states: Floats = column()
    closed: Floats = column()  # the belief in no opening, on which the last preferences rested
    action: Ints = column()
    actions: int = 0

    behaviour = 1
    spreads = True
    heritable: ClassVar[tuple[str, ...]] = MEMORY
    setup_only: ClassVar[tuple[str, ...]] = ("actions",)

    def validate(self) -> None:
        for name in ("preference", "gamma", "learning_rate", "forgetting"):
            setting(name, getattr(self, name))
        whole("policy_len", self.policy_len, MAX_DEPTH)
        whole("beam", self.beam, MAX_BEAM)

    def setup(self, ctx: CohortSetup) -> None:
        gifts = ctx.observations
        if not (gifts and isinstance(gifts[0], Endowment) and gifts[0].signals):
            raise ValueError("active-inference needs a world of numbered channels, such as strata")
        self.actions, self.signals = ctx.view.actions, endowed(gifts, "signals")
        self.preferred, self.weights = endowed(gifts, "preferred"), endowed(gifts, "weights")
        self.temperament = np.stack([endowed(gifts, name) for name in TEMPERAMENT], axis=1)
        self.upward = self.preferred >= 0.5
        newborn = self._model().beliefs(len(ctx))
        self.states, self.action = newborn.states, newborn.action
        self.closed = np.zeros(self.signals.shape)
        self.counts = newborn.counts.astype(np.float32)
        self.readings = np.zeros((len(ctx), ctx.view.channels), np.float32)
        self.boredom = np.zeros((len(ctx), self.actions), np.float32)
        self.means = np.zeros((*self.signals.shape, SCATTER + 1, ctx.view.channels), np.float32)
        self.focus = np.zeros((*self.signals.shape, JUMPS + 1), np.int32)
        self.focus[..., [CUE, CAUSE]] = -1
        if self.inherit and len(ctx.heirs):
            for name in MEMORY:
                getattr(self, name)[ctx.heirs] = getattr(ctx.parent_state, name)

    def step(self, ctx: CohortContext) -> None:
        if ctx.observations is None:  # the world's senses are turned off
            return
        now = np.array(ctx.observations, np.float32)
        outcomes = np.empty((len(ctx), len(self._model().A)))
        attend(
            now, self.readings, self.signals, self.upward, self.action.ravel(), self.learning,
            self.means, self.focus, self.boredom, self.states, outcomes,
        )  # fmt: skip
        self.readings = now
        self.closed = self.states[:, : 2 * self.signals.shape[1] : 2].copy()
        beliefs = self._beliefs()
        action = self._model().step(beliefs, outcomes, ctx.rng, **self._settings())
        self.counts[...] = beliefs.counts
        ctx.intend(Act, action=action[:, 0])

    def explain(self) -> dict[str, Any]:
        """What one agent believes about each signal, and how it weighed each action."""
        told = self._model().explain(self._beliefs(), **self._settings())
        beliefs, count = told["beliefs"], self.signals.shape[1]
        signals = [
            {
                "channel": int(channel),
                "reading": float(self.readings[0, channel]),
                "preferred": float(self.preferred[0, k]),
                "cue": None if (cue := int(self.focus[0, k, CUE])) < 0 else cue,
                "opening": beliefs[k][1],
                **dict(zip(CHANGES, beliefs[count + k], strict=True)),
            }
            for k, channel in enumerate(self.signals[0])
        ]
        scene = dict(zip(SCENES, beliefs[-1], strict=True))
        return {"beliefs": signals, "scene": [scene], "actions": told["actions"]}

    def _model(self) -> Model:
        return body_model(self.signals.shape[1], self.actions, self.policy_len, self.beam)

    def _beliefs(self) -> Beliefs:
        return Beliefs(self.states, self.counts.astype(np.float64), self.action)

    def _settings(self) -> Own:
        agents, count = self.signals.shape
        openings, changes = np.empty((count, agents, 2)), np.empty((count, agents, len(CHANGES)))
        scenes = np.empty((agents, len(SCENES)))
        prefer(
            read_only(self.readings), read_only(self.signals), read_only(self.upward),
            read_only(self.preferred), read_only(self.weights), read_only(self.closed),
            self.preference, openings, changes, scenes,
        )  # fmt: skip
        sense, choice, rate, fading = self.temperament.T
        return {
            "C": [*openings, *changes, scenes],
            "E": maths.exp(-TEDIUM * self.boredom.astype(np.float64)),
            "zeta": sense,
            "gamma": self.gamma * choice,
            "lr_pB": self.learning_rate * self.learning * rate,
            "forgetting": np.minimum(self.forgetting * self.learning * fading, 1.0),
        }
