"""What a user hands to `Model`, checked and put in one form, with the defaults filled in."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ...runtime.arrays import Floats
from ...traces.errors import UsageError
from . import structure as st
from .equations import SCALARS

if TYPE_CHECKING:
    from .model import Model


def checked(model: "Model") -> dict[str, Any]:
    """The model's fields. Checking them again changes no bit, as a restored model must not."""
    a, a_counts = _tables("A", model.A, model.pA, "modality")
    b, b_counts = _tables("B", model.B, model.pB, "factor")
    factors = range(len(b))
    states = [(len(x), f"the states of factor {f}") for f, x in enumerate(b)]
    a_on = _lists("A_dependencies", model.A_dependencies, [factors] * len(a), len(b), "modality")
    b_on = _lists("B_dependencies", model.B_dependencies, [[f] for f in factors], len(b), "factor")
    axes_in_all = sum(x.ndim for x in b)
    b_by = _lists(
        "B_action_dependencies",
        model.B_action_dependencies,
        [[f] for f in factors],
        axes_in_all,
        "factor",
    )
    for m, (x, on) in enumerate(zip(a, a_on, strict=True)):
        st.check_shape(f"A[{m}]", x, [(None, "outcomes"), *(states[f] for f in on)])
        st.check_probabilities(f"A[{m}]", x)
    controls: dict[int, int] = {}
    for f, (x, on, by) in enumerate(zip(b, b_on, b_by, strict=True)):
        actions = [(controls.get(c), f"the actions of control {c}") for c in by]
        st.check_shape(f"B[{f}]", x, [(len(x), "next states"), *(states[g] for g in on), *actions])
        st.check_probabilities(f"B[{f}]", x)
        controls.update(zip(by, x.shape[1 + len(on) :], strict=True))
    if not controls or max(controls) >= len(controls):
        raise UsageError("B_action_dependencies must use controls 0, 1 and so on, leaving none out")

    depth = st.whole("policy_len", model.policy_len, st.MAX_DEPTH)
    beam = None if model.beam is None else st.whole("beam", model.beam, st.MAX_BEAM)
    choices = math.prod(controls.values())
    st.check_policies(choices, depth, beam)
    if model.use_param_info_gain and all(x is None for x in (*a_counts, *b_counts)):
        raise UsageError("use_param_info_gain needs counts to learn: give pA or pB")
    fields = {name: _scalar(name, getattr(model, name)) for name in SCALARS}
    switches = ("use_utility", "use_states_info_gain", "use_param_info_gain")
    return {
        **fields,
        **{name: bool(getattr(model, name)) for name in switches},
        "A": a,
        "B": b,
        "C": _preferences(model.C, a, depth),
        "D": _priors(model.D, states),
        "E": None if model.E is None else _habits(model.E, choices, depth, beam),
        "pA": a_counts,
        "pB": b_counts,
        "A_dependencies": a_on,
        "B_dependencies": b_on,
        "B_action_dependencies": b_by,
        "policy_len": depth,
        "beam": beam,
        "num_iter": st.whole("num_iter", model.num_iter, st.MAX_ITERATIONS),
    }


def _scalar(name: str, given: Any) -> float:
    value = st.setting(name, given)
    if value.ndim:
        raise UsageError(f"{name} must be one number; pass each agent's own to `step`")
    return float(value)


def _tables(
    name: str, arrays: Any, counts: Any, each: str
) -> tuple[tuple[Floats, ...], tuple[Floats | None, ...]]:
    if counts is not None and (arrays is None or (isinstance(arrays, tuple) and not arrays)):
        arrays = [None] * len(st.listed(f"p{name}", counts, None, each))
    arrays = st.listed(name, arrays, None, each)
    counts = st.listed(
        f"p{name}", [None] * len(arrays) if counts is None else counts, len(arrays), each
    )
    tables, priors = [], []
    for i, (array, count) in enumerate(zip(arrays, counts, strict=True)):
        label = f"{name}[{i}]"
        prior = None if count is None else _with_axes(f"p{label}", count)
        if prior is None:
            tables.append(_with_axes(label, array))
        else:
            tables.append(
                st.mean_of(label, prior, None if array is None else _with_axes(label, array))
            )
        priors.append(prior)
    return tuple(tables), tuple(priors)


def _with_axes(name: str, given: Any) -> Floats:
    if np.isscalar(given) or given is None or not (array := st.numbers(name, given)).ndim:
        raise UsageError(f"{name} must be an array, not {given}")
    return array


def _lists(name: str, given: Any, default: Any, below: int, each: str) -> tuple[st.Indices, ...]:
    lists = st.listed(name, default if given is None else given, len(default), each)
    what = "control" if "action" in name else "factor"
    return tuple(st.indices(f"{name}[{i}]", x, below, what) for i, x in enumerate(lists))


def _preferences(given: Any, a: tuple[Floats, ...], depth: int) -> tuple[Floats, ...]:
    given = [np.full(len(x), 1 / len(x)) for x in a] if given is None else given
    arrays = [
        st.setting(f"C[{m}]", c) for m, c in enumerate(st.listed("C", given, len(a), "modality"))
    ]
    for m, c in enumerate(arrays):
        steps = [(depth, "the steps of a policy")] * (c.ndim > 1)
        st.check_shape(f"C[{m}]", c, [*steps, (len(a[m]), f"the outcomes of modality {m}")])
    return tuple(arrays)


def _priors(given: Any, states: list[tuple[int, str]]) -> tuple[Floats, ...]:
    given = [np.full(size, 1 / size) for size, _ in states] if given is None else given
    arrays = [
        st.numbers(f"D[{f}]", d) for f, d in enumerate(st.listed("D", given, len(states), "factor"))
    ]
    for f, d in enumerate(arrays):
        st.check_shape(f"D[{f}]", d, [states[f]])
        st.check_probabilities(f"D[{f}]", d)
    return tuple(arrays)


def _habits(given: Any, choices: int, depth: int, beam: int | None) -> Floats:
    habits = st.numbers("E", given)
    if habits.shape != (choices,):
        whole = (math.prod([choices] * depth), "the policies, or the first actions")
        st.check_shape("E", habits, [whole if beam is None else (choices, "the first actions")])
    st.check_probabilities("E", habits)
    return habits
