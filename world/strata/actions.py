"""What a body can do. `judge` only reads and `perform` writes, with the claims in between."""

import numpy as np

from ...runtime.arrays import Array, Bools, Floats, Ints
from ...runtime.jit import kernel
from .bodies import (
    AGE,
    CELL,
    ENERGY,
    FACING,
    HYDRATION,
    INTEGRITY,
    LOAD,
    ORGAN_SET,
    POISON,
    WOUND,
    unit,
)
from .genome import CLAWS, COMPASS, HANDS, POUCH
from .land import (
    CAVITY,
    CLOSED,
    DENSITY,
    HARDNESS,
    HUMUS,
    ICE,
    INSULATION,
    MAX_UNITS,
    NUTRIENT,
    SALT,
    SHELTER,
    SPOIL,
    STRAIN,
    TOXIN,
    WATER,
    softest,
)

#: Each action: the energy that trying it costs, whether or not it works, and the organ it needs.
ACTIONS = {
    "rest": (0.0, 0),
    "forward": (0.003, 0),
    "left": (0.001, 0),
    "right": (0.001, 0),
    "eat": (0.003, 0),
    "drink": (0.003, 0),
    "dig": (0.025, CLAWS),
    "carry": (0.015, POUCH),
    "build": (0.025, HANDS),
    "open": (0.03, COMPASS),
}
REST, FORWARD, LEFT, RIGHT, EAT, DRINK, DIG, CARRY, BUILD, OPEN = range(len(ACTIONS))
EFFORT = np.array([effort for effort, _ in ACTIONS.values()])
ORGAN = np.array([organ for _, organ in ACTIONS.values()])

REASONS = (
    "",
    "no such action",
    "one action a tick",
    "lacks the organ",
    "the border is closed",
    "nothing to eat",
    "nothing to drink",
    "nothing left to dig",
    "spoil is in the way",
    "nothing to pick up",
    "nothing to build with",
    "too young to open a border",
    "no closed border ahead",
    "the border is not ready",
)
ALLOWED, UNKNOWN, TWICE, NO_ORGAN, BLOCKED, NO_FOOD, NO_WATER = range(7)
BEDROCK, CLUTTERED, NO_SPOIL, NO_LOAD, YOUNG, NO_BORDER, UNRIPE = range(7, len(REASONS))

#: A claim's key is 2 * cell for its food, and one more for its ground. Borders open one a tick.
NO_CLAIM, FRONTIER = -1, -2

ENOUGH = 0.25  # the least food or water that a cell must hold to give any
BITE, SIP, DRAUGHT = 0.25, 0.08, 0.3  # a sip leaves the cell, and the draught reaches the body
VENOM, HARMLESS = 0.45, 0.1
SWEAT = 0.3  # water lost for each unit of effort
HAULING, QUARRYING = 0.004, 0.02  # more effort, by density and by hardness
HOLLOWING, UNEARTHED = 12, 0.3
ELDER_AGE = 180


@kernel
def judge(
    rows: Ints,
    numbers: Ints,
    meanings: Ints,
    marks: Array,
    fields: Array,
    ground: Array,
    materials: Array,
    beside: Array,
    readiness: Floats,
    out: Ints,
) -> None:
    """Fill three rows of `out`: each intent's action, its refusal, and the key it must claim."""
    acted = np.zeros(len(marks), np.bool_)
    for i in range(len(rows)):
        row, known = rows[i], 0 <= numbers[i] < len(meanings)
        action = meanings[numbers[i]] if known else REST
        cell, facing, load = int(marks[row, CELL]), int(marks[row, FACING]), marks[row, LOAD]
        refusal, key = ALLOWED, NO_CLAIM
        if not known:
            refusal = UNKNOWN
        elif acted[row]:
            action, refusal = REST, TWICE
        elif action == REST:
            refusal = ALLOWED
        elif marks[row, ORGAN_SET] & ORGAN[action] != ORGAN[action]:
            refusal = NO_ORGAN
        elif action == FORWARD:
            refusal = BLOCKED if beside[cell, facing] == CLOSED else ALLOWED
        elif action == EAT:
            refusal, key = NO_FOOD if fields[NUTRIENT, cell] < ENOUGH else ALLOWED, 2 * cell
        elif action == DRINK:
            refusal = NO_WATER if fields[WATER, cell] < ENOUGH else ALLOWED
        elif action == OPEN:
            key = FRONTIER
            if marks[row, AGE] < ELDER_AGE:
                refusal = YOUNG
            elif beside[cell, facing] != CLOSED:
                refusal = NO_BORDER
            elif readiness[cell * len(readiness) // len(beside), facing] < 1.0:
                refusal = UNRIPE
        elif action >= DIG:
            key, spoil = 2 * cell + 1, ground[cell, SPOIL]
            if action == BUILD:
                refusal = ALLOWED if load else NO_LOAD
            elif action == CARRY and not load:
                refusal = ALLOWED if spoil else NO_SPOIL
            elif spoil:
                refusal = CLUTTERED
            elif action == DIG and softest(materials, cell) < 0:
                refusal = BEDROCK
        acted[row] |= known
        out[0, i], out[1, i], out[2, i] = action, refusal, key


@kernel
def perform(
    rows: Ints,
    actions: Ints,
    applied: Bools,
    vitals: Floats,
    marks: Array,
    fields: Array,
    ground: Array,
    materials: Array,
    beside: Array,
) -> None:
    """Charge for every try, and carry out those that were applied, but for OPEN."""
    for i in range(len(rows)):
        if actions[i] == REST:  # the commonest by far, and it need not fetch its body
            continue
        row, effort = rows[i], EFFORT[actions[i]]
        action = actions[i] if applied[i] else REST
        cell, facing, load = int(marks[row, CELL]), int(marks[row, FACING]), int(marks[row, LOAD])
        food = water = 0.0
        if action == FORWARD:
            marks[row, CELL] = beside[cell, facing]
            effort += HAULING * DENSITY[load - 1] if load else 0.0
        elif action == LEFT:
            marks[row, FACING] = (facing + 3) % 4
        elif action == RIGHT:
            marks[row, FACING] = (facing + 1) % 4
        elif action == EAT:
            food, toxin = BITE, np.float64(fields[TOXIN, cell])
            fields[NUTRIENT, cell] = unit(np.float64(fields[NUTRIENT, cell]) - BITE)
            if toxin > HARMLESS:
                vitals[row, INTEGRITY] = unit(vitals[row, INTEGRITY] - VENOM * toxin)
                marks[row, WOUND] = POISON
        elif action == DRINK:
            water = DRAUGHT
            fields[WATER, cell] = unit(np.float64(fields[WATER, cell]) - SIP)
        elif action == DIG:
            material = softest(materials, cell)
            effort += QUARRYING * HARDNESS[material]
            materials[cell, material] -= 1
            ground[cell, SPOIL] = material + 1
            ground[cell, CAVITY] = min(int(ground[cell, CAVITY]) + HOLLOWING, 100)
            freed = NUTRIENT if material == HUMUS else WATER if material == ICE else TOXIN
            if freed != TOXIN or material == SALT:
                fields[freed, cell] = unit(np.float64(fields[freed, cell]) + UNEARTHED)
        elif action == CARRY:
            marks[row, LOAD], ground[cell, SPOIL] = ground[cell, SPOIL], load
        elif action == BUILD:
            marks[row, LOAD] = 0
            materials[cell, load - 1] = min(int(materials[cell, load - 1]) + 1, MAX_UNITS)
            ground[cell, SHELTER] = min(int(ground[cell, SHELTER]) + INSULATION[load - 1], 100)
            ground[cell, STRAIN] = int(int(ground[cell, STRAIN]) * (1.0 - HARDNESS[load - 1]))
        vitals[row, ENERGY] = unit(vitals[row, ENERGY] + food - effort)
        vitals[row, HYDRATION] = unit(vitals[row, HYDRATION] + water - SWEAT * effort)
