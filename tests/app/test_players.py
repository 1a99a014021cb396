import pytest

import tickwork
from tickwork import News, UsageError
from tickwork.world.village import Give, Speak, Take

ACTIONS = [
    (2, Give("food", 9, villager=1)),
    (5, Speak("Frost tonight, mes amis \u2744")),
    (2, Take("food", 3, villager=1)),
    (6, News(None, teller="Me", words="Psst"), 0),
]
FILE = """\
{"tick": 2, "action": {"$": "Give", "amount": 9, "villager": 1}}
[5, {"$": "Speak", "text": "Frost tonight, mes amis \u2744"}]

{"tick": 2, "action": {"$": "Take", "amount": 3, "villager": 1}}
{"tick": 6, "action": {"$": "News", "fact": null, "teller": "Me", "words": "Psst"}, "to": 0}
"""


def village(out, ticks=8, **options):
    return tickwork.run("village", set={"agents.0.count": 3}, ticks=ticks, out=out, **options)


def by_hand(out):
    run = tickwork.start("village", set={"agents.0.count": 3}, ticks=8, out=out)
    while run.tick < 8:
        for tick, *action in ACTIONS:
            if tick == run.tick + 1:
                run.submit(*action)
        run.step()
    return run


def test_a_file_a_list_and_calls_give_the_same_run_which_replays(cli, folder):
    (folder / "moves.jsonl").write_text(FILE, "utf-8-sig", newline="\r\n")
    options = "--set", "agents.0.count=3", "--ticks", 8, "--actions", "moves.jsonl", "--out", "a"
    digest = cli.json("run", "village", *options)["digest"]
    (folder / "moves.jsonl").unlink()
    assert tickwork.replay("a").digest == digest != village("none").digest
    assert village("b", actions=ACTIONS).digest == by_hand("c").close().digest == digest


def test_a_resume_a_repeat_a_fork_and_a_rewind_reproduce_the_actions(folder):
    live = by_hand("a")
    digest = live.digest
    with tickwork.rewind(live, 1, out="b") as rewound:
        rewound.step(7)
        assert rewound.digest == digest
    assert tickwork.fork("a", at=3, out="c").digest == digest
    assert tickwork.run("a", out="d").digest == digest
    short = village("e", ticks=3, actions=ACTIONS)
    assert tickwork.fork(short.trace, at=1, ticks=8, out="f").digest == digest
    assert tickwork.resume(short.trace, ticks=8).digest == digest


def test_mail_for_an_agent_that_was_never_born_is_refused_and_the_run_goes_on(folder):
    with tickwork.Trace(village("a", actions=[(1, News(None), 40)]).trace) as trace:
        assert (trace.record(1).events().refused, trace.head.tick) == ({0: "no such agent"}, 8)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("3, Give", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ('{"tick": 1}', "needs a tick and an action"),
        ('{"tik": 1}', "did you mean 'tick'"),
        ('{"tick": 1, "tick": 2}', "given twice"),
        ('[0, {"$": "Give"}]', "tick must be from 1"),
        ('[1.5, {"$": "Give"}]', "tick must be int"),
        ('[1, {"amount": 1}]', "needs the name of its class"),
        ('[1, {"$": "Burn"}]', "no class Burn"),
        ('[1, {"$": "Village"}]', "the input"),
        ('[1, {"$": "Eat"}]', "must be an Input"),
        ('[1, {"$": "Give", "good": "gold"}]', "good must be 'food' or"),
        ('[1, {"$": "Give", "amout": 1}]', "did you mean 'amount'"),
        ('[1, {"$": "Speak", "text": "' + "x" * (1 << 20) + '"}]', "limit of 1 MiB"),
    ],
    ids=range(14),
)
def test_a_bad_line_is_named_before_anything_runs(folder, line, why):
    (folder / "moves.jsonl").write_text(f'[1, {{"$": "Give"}}]\n{line}')
    with pytest.raises(UsageError, match=f"moves.jsonl, line 2: .*{why}"):
        village("a", actions="moves.jsonl")
    assert not (folder / "a").exists()
