"""A full step of active inference (infer, learn, plan, sample) beside pymdp, in CPU time.

pymdp runs in its fastest form: 32-bit floats, and `infer_and_plan` jitted, inside `lax.scan` for a
batch. Tickwork runs in 64 bits and is called once a tick. Neither is timed while it compiles.
Name some models to time only those.
"""

import sys
from typing import NamedTuple

import equinox
import jax
import jax.numpy as jnp
import numpy as np
from pymdp.agent import Agent
from pymdp.envs.rollout import infer_and_plan
from timing import cpu_seconds, print_table

import tickwork
from tickwork.agents.inference import Model

AGENTS = (1, 100, 1000)
TICKS = 5
SECONDS = 0.2  # of CPU time for each figure


class Shape(NamedTuple):
    name: str
    states: tuple
    outcomes: tuple
    controls: tuple
    dependencies: list
    depths: tuple = (1, 2, 3)
    novelty: bool = False


SPARSE = Shape("sparse", (8, 6, 4), (8, 6, 4, 3), (6, 1, 1), [[0], [1], [2], [0, 1]])
DENSE = SPARSE._replace(name="dense", dependencies=[[0, 1, 2]] * 4)
SHAPES = [
    SPARSE,
    DENSE,
    DENSE._replace(name="novelty", depths=(2,), novelty=True),
    Shape("grid", (49, 2), (49, 3), (5, 1), [[0], [0, 1]], (3,)),
    Shape(
        "ring",
        (3,) * 8,
        (2,) * 8,
        (2, 2, 2, 1, 1, 1, 1, 1),
        [[f, (f + 1) % 8] for f in range(8)],
        (2,),
    ),
]


def arguments(shape, depth):
    random = np.random.default_rng(0)
    sizes = zip(shape.outcomes, shape.dependencies, strict=True)
    a = [0.1 + random.random((n, *(shape.states[f] for f in on))) for n, on in sizes]
    b = [0.1 + random.random((n, n, u)) for n, u in zip(shape.states, shape.controls, strict=True)]
    arrays = {
        "A": [x / x.sum(0) for x in a],
        "B": [x / x.sum(0) for x in b],
        "C": [random.normal(size=n) for n in shape.outcomes],
        "pA": a,
        "pB": b,
    }
    return arrays, {
        "A_dependencies": shape.dependencies,
        "policy_len": depth,
        "use_param_info_gain": shape.novelty,
    }


def observations(shape, agents):
    return np.random.default_rng(1).integers(
        shape.outcomes, size=(TICKS, agents, len(shape.outcomes))
    )


def per_step(run, agents):
    """Microseconds of CPU for one agent's step: the median call of `run`, after a first."""
    run()
    times = []
    while sum(times) < SECONDS:
        times.append(cpu_seconds(run, collect=False))
    return np.median(times) / (TICKS * agents) * 1e6


def ours(shape, depth, agents):
    arrays, settings = arguments(shape, depth)
    model, seen = Model(**arrays, **settings), observations(shape, agents)
    beliefs, rng = model.beliefs(agents), tickwork.Streams(np.arange(agents, dtype=np.uint64))
    if agents == 1:
        beliefs, rng, seen = model.beliefs(), tickwork.Rng(0), seen[:, 0]

    def run():
        for observation in seen:
            model.step(beliefs, observation, rng)

    return per_step(run, agents)


def pymdp(shape, depth, agents):
    arrays, settings = arguments(shape, depth)
    agent = Agent(
        **jax.tree.map(jnp.asarray, arrays),
        **settings,
        batch_size=agents,
        learn_A=True,
        learn_B=True,
        action_selection="stochastic",
    )
    moving, fixed = equinox.partition(agent, equinox.is_array)

    def step(carry, observation):
        moving, qs, action, key = carry
        key, now = jax.random.split(key)
        each = [observation[:, m, None] for m in range(len(shape.outcomes))]
        agent, action, qs, _ = infer_and_plan(equinox.combine(moving, fixed), qs, each, action, now)
        return (equinox.filter(agent, equinox.is_array), qs, action, key), action

    idle = jnp.zeros((agents, len(shape.states)), int)
    carry = (moving, [d[:, None] for d in agent.D], idle, jax.random.key(0))
    seen = observations(shape, agents)
    once, scanned = jax.jit(step), jax.jit(lambda carry, seen: jax.lax.scan(step, carry, seen))

    def run():
        nonlocal carry
        if agents > 1:
            carry = jax.block_until_ready(scanned(carry, seen))[0]
        else:
            for observation in seen:
                carry, action = once(carry, observation)
                np.asarray(action)

    return per_step(run, agents)


def rows():
    for shape in SHAPES:
        for depth in shape.depths if shape.name in (sys.argv[1:] or [shape.name]) else ():
            pairs = [(pymdp(shape, depth, n), ours(shape, depth, n)) for n in AGENTS]
            yield shape.name, depth, *(f"{a:.1f} / {b:.1f} = {a / b:.1f}" for a, b in pairs)


if __name__ == "__main__":
    print("Microseconds for one agent's step: pymdp / Tickwork = times faster\n")
    print_table(["model", "depth", *(f"batch of {n:,}" for n in AGENTS)], rows())
