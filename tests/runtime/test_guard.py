import datetime
import logging
import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

import numpy as np
import pytest

import tickwork
from tickwork import Agent, Phase, RunFailed, World, effect, kernel, system

MODEL = """\
import asyncio, anyio, datetime as dt, os, random, time, uuid
import numpy as np
import sibling
from datetime import date, datetime
from numpy.random import rand
from random import choice, random as draw
from time import perf_counter as timer
from tickwork import Agent

class Stepper(Agent):
    on_failure = "retire"
    async def step(self, ctx):
        if ctx.tick == 2 and ctx.id == 1:
            {0}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def model(folder, line):
    (folder / "sibling.py").write_text("from time import time\ndef now():\n    return time()\n")
    (folder / "leaky.py").write_text(MODEL.format(line))
    return {"agents": [{"kind": "leaky.py:Stepper", "count": 2}], "ticks": 3}


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        *(
            (line, "ctx.tick")
            for line in (
                "time.time()",
                "timer()",
                "getattr(time, 'monotonic_ns')()",
                "from time import time as t; t()",
                "time.strftime('%H')",
                "datetime.now()",
                "dt.datetime.now(dt.UTC)",
                "date.today()",
            )
        ),
        *(
            (line, "ctx.rng")
            for line in (
                "random.random()",
                "random.seed(1)",
                "choice([1, 2])",
                "draw()",
                "np.random.normal()",
                "rand(2)",
                "np.random.default_rng()",
                "np.random.default_rng(seed=None)",
                "uuid.uuid4()",
                "os.urandom(1)",
            )
        ),
        *(
            (line, "@effect")
            for line in (
                "await asyncio.sleep(0)",
                "await asyncio.sleep(0.01)",
                "await asyncio.to_thread(print)",
                "await asyncio.Event().wait()",
                "await anyio.sleep(0.01)",
            )
        ),
    ],
)
def test_a_leak_stops_the_run_whatever_the_policy_and_names_the_remedy(folder, line, remedy):
    with pytest.raises(RunFailed, match=r"tick 2, agent 1 .*leaky.py, line 14") as failure:
        tickwork.run(model(folder, line))
    assert remedy in str(failure.value)


def test_a_name_bound_in_another_file_of_the_model_is_caught(folder):
    with pytest.raises(RunFailed, match=r"the clock.*sibling.py, line 3"):
        tickwork.run(model(folder, "sibling.now()"))


@pytest.mark.parametrize(
    "line",
    [
        "random.Random(5).choice([1, 2])",
        "np.random.default_rng(5).integers(3)",
        "np.random.default_rng(seed=0).integers(3)",
        "time.strftime('%H', time.gmtime(0))",
        "assert isinstance(dt.datetime(2020, 1, 1), datetime)",
        "assert type(datetime.fromisoformat('2020-01-01')) is dt.datetime",
    ],
)
def test_what_only_looks_like_a_leak_runs(folder, line):
    assert tickwork.run(model(folder, line)).tick == 3


def test_set_up_and_systems_are_guarded(start):
    class Early(World):
        def setup(self, ctx):
            random.random()

    class Late(World):
        @system(Phase.WORLD)
        def weather(self, ctx):
            monotonic()

    with pytest.raises(RunFailed, match="tick 0, system setup: it used a global generator"):
        start(Early)
    with pytest.raises(RunFailed, match="tick 1, system weather: it used the clock"):
        start(Late).step()


def test_effects_logging_imports_and_the_compiler_are_left_alone(play, folder, monkeypatch, caplog):
    (folder / "late.py").write_text(
        "from time import time\nimport random\nAT = time(), random.random()"
    )
    monkeypatch.syspath_prepend(folder)
    double = kernel(lambda x: 2 * x)

    @effect
    async def outside() -> float:
        return monotonic() + random.random() + datetime.datetime.now().second

    class Busy(Agent):
        seen: float = 0.0

        async def step(self, ctx):
            import late

            assert late.time is vars(time)["time"]
            logging.getLogger("model").warning("stepping")
            self.seen = double(await outside())

    assert play(World, (Busy, 1), ticks=1).agent(0).seen > 0
    assert "stepping" in caplog.text
    del sys.modules["late"]


def test_threads_are_guarded_apart_and_the_process_is_left_as_it_was(start):
    watched = time, random, np.random, os, datetime, sys.modules[__name__]
    before = [(type(module), dict(vars(module))) for module in watched]
    inside, leave = threading.Event(), threading.Event()

    class Slow(Agent):
        async def step(self, ctx):
            inside.set()
            assert leave.wait(60)
            monotonic()

    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(start(World, (Slow, 1)).step)
        assert inside.wait(60)
        try:
            assert time.time() + monotonic() + random.choice([1]) + np.random.random() > 0
            start(World, (Agent, 1)).step()  # its end must not lift the other's guard
        finally:
            leave.set()
        with pytest.raises(RunFailed, match="the clock"):
            slow.result()
    assert [(type(module), vars(module)) for module in watched] == before
