import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

import tickwork
from tickwork import Altered, UsageError, gate_log, reproduce, sweep
from tickwork.app.experiments import intervals, receipts
from tickwork.app.experiments.plan import plan

FILE = """
config = "lab.toml"
seeds = 4
ticks = 40

[set]
world.data = ""

[arms.slow]

[arms.fast]
world.rate = 2

[gate]
metric = "total"
arm = "fast"
against = "slow"
compare = "ratio"
at_least = 1.2
"""


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 9, 29, 30, 1000])
@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.9999])
def test_student_s_quantile_is_scipy_s(freedom, confidence):
    expected = scipy.stats.t.ppf((1 + confidence) / 2, freedom)
    assert intervals.student(freedom, confidence) == pytest.approx(expected, rel=1e-9)


def samples(seed, size=8):
    rng = tickwork.Rng(seed)
    below = [rng.normal(10, 2) for _ in range(size)]
    return [1.5 * value + rng.normal(3, 2) for value in below], below


@pytest.mark.parametrize("seed", range(5))
def test_the_ends_of_an_interval_are_where_a_paired_test_turns(seed):
    a, b = map(np.array, samples(seed))
    for end in intervals.ratio(list(a), list(b))[1:]:
        assert scipy.stats.ttest_rel(a, end * b).pvalue == pytest.approx(0.05)
    for end in intervals.difference(list(a), list(b))[1:]:
        assert scipy.stats.ttest_rel(a, b + end).pvalue == pytest.approx(0.05)


def test_the_statistics_are_pinned_to_the_bit():
    assert [value.hex() for value in intervals.ratio(*samples(0))] == [
        "0x1.d5ae32c7d22c3p+0",
        "0x1.b74a1a2f777a3p+0",
        "0x1.f377006f85639p+0",
    ]
    assert intervals.mean([0.1] * 7) == (0.1, 0.1, 0.1)
    assert intervals.ratio([1, 2], [-1, 3]) == (1.5, None, None)
    assert intervals.ratio([1, 2], [0, 0]) is None


@pytest.fixture
def judge(folder):
    class Dice(tickwork.World):
        bonus: float = 0.0

        def setup(self, ctx):
            ctx.metric("score", 10 + self.bonus + ctx.stream("luck", str(self.bonus)).random())
            ctx.metric("nothing", 0)
            assert self.bonus >= 0

    def judge(*gates, bonus=1, **more):
        arms = {"plain": {}, "lucky": {"world.bonus": bonus}}
        usual = {"metric": "score", "arm": "lucky", "against": "plain"}
        table = {"config": {"world": {"kind": Dice}}, "seeds": 3, "ticks": 0, "arms": arms}
        return sweep(table | {"gate": [usual | gate for gate in gates]}, **more)

    return judge


def test_a_verdict_follows_from_the_interval_and_the_threshold(judge):
    (first,) = judge({"at_least": 0}).findings
    done = judge(
        {"at_least": first.low},
        {"at_least": first.estimate},
        {"at_least": first.estimate + 1e-9},
        {"at_most": first.high, "at_least": first.low},
        {"at_most": first.high - 1e-9},
        {"against": "", "at_least": 10},
    )
    verdicts = [finding.verdict for finding in done.findings]
    assert verdicts == ["PASS", "PARTIAL", "FAIL", "PASS", "PARTIAL", "PASS"]
    assert done.verdict == "FAIL"


@pytest.mark.parametrize(
    ("gate", "bonus", "why"),
    [
        ({}, -1, "3 of 6 runs failed or are missing"),
        ({"metric": "scor"}, 1, "did you mean 'score'"),
        ({"metric": "nothing", "compare": "ratio"}, 1, "a positive mean"),
    ],
)
def test_a_verdict_is_withheld_without_the_runs_behind_it(judge, gate, bonus, why):
    done = judge({"at_least": 0} | gate, bonus=bonus)
    assert done.verdict == gate_log().entries[-1].verdict == "WITHHELD"
    assert why in done.findings[0].lacking


def test_a_gate_cannot_be_restated_over_runs_that_are_in(judge):
    judge({"at_least": 5}, out="s")
    with pytest.raises(UsageError, match="from before these gates"):
        judge({"at_least": 0}, out="s")


def test_the_log_chains_its_receipts_and_shows_any_change(judge):
    for out, threshold in [("s0", 0), ("s1", 5), ("s1", 5), ("s2", -1)]:
        judge({"at_least": threshold}, out=out)
    assert [entry.verdict for entry in gate_log().entries] == ["PASS", "FAIL", "PASS"]
    assert receipts.read(Path("s1")) == receipts.read(Path("gates.jsonl"), 2)
    first, second, third = Path("gates.jsonl").read_text().splitlines(keepends=True)
    forged = json.loads(second) | {"verdict": "PASS"}
    rehashed = json.dumps(forged | {"hash": receipts._hash(forged)}) + "\n"
    for lines, sound_to in [
        ([first, third], 1),
        ([second, first, third], 0),
        ([first, second.replace("FAIL", "PASS"), third], 1),
        ([first, rehashed, third], 2),
        ([first, second, third[:99]], 2),
    ]:
        Path("gates.jsonl").write_text("".join(lines))
        with pytest.raises(Altered) as raised:
            gate_log()
        assert raised.value.sound_to == sound_to
    with pytest.raises(Altered):
        judge({"at_least": 0}, out="later")
    assert not Path("later").exists()


def test_a_receipt_holds_in_a_stranger_s_folder_and_parts_where_the_model_changed(cli, monkeypatch):
    Path("claim.toml").write_text(FILE)
    assert "Verdict: PASS" in cli("sweep", "claim.toml", "--out", "s", "--workers", 1).stdout
    receipt = json.loads(Path("s/receipt.json").read_text())
    assert {"commit", "dirty", "source_hash"} < set(receipt["design"]["code"])
    assert str(Path.cwd()) not in json.dumps(receipt)
    assert cli.json("gates")["head"] == receipt["hash"]

    Path("stranger").mkdir()
    for name in ("lab.py", "s/receipt.json"):
        shutil.copy(name, "stranger")
    monkeypatch.chdir("stranger")
    found = cli.json("reproduce", "receipt.json", "--workers", 1)
    assert (found["holds"], found["runs"], found["changed"]) == (True, 8, [])

    model = Path("lab.py")
    model.write_text(
        model.read_text().replace("+= self.rate +", "+= (ctx.tick == 18) + self.rate +")
    )
    told = cli("reproduce", "receipt.json", "--workers", 1, status=1).stdout
    assert "does not hold: 0 of 8 runs are the same; the verdict was PASS, and is PASS" in told
    assert "seed 0 of slow parts in ticks 17 to 20" in told
    assert "Changed since the receipt: lab.py" in told
    exact = reproduce("../s", workers=1).partings
    assert {(parting.same_to, parting.diverged_at) for parting in exact} == {(17, 18)}


def test_a_design_names_the_commit_of_the_user_s_repository(folder):
    def git(*words):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    def state(file):
        code = plan(file, None, None, (), (), (), None).design.code
        return code.commit, code.dirty

    Path("own.toml").write_text(FILE)
    Path("bundled.toml").write_text('config = "episode"\nseeds = 2')
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(*words)
    head = git("rev-parse", "HEAD")
    assert state("own.toml") == state("bundled.toml") == (head, False)
    Path("own.toml").write_text(FILE + "# edited")
    assert state("own.toml") == state("bundled.toml") == (head, True)


def test_a_forged_receipt_does_not_hold_even_with_a_fresh_hash(judge):
    path = judge({"at_least": 5}).receipt
    assert reproduce(path).holds
    honest = path.read_text()

    def forged(change, rehash=True):
        receipt = json.loads(honest)
        change(receipt)
        path.write_text(json.dumps(receipt | ({"hash": receipts._hash(receipt)} if rehash else {})))
        return reproduce(path)

    with pytest.raises(Altered, match="does not match its hash"):
        forged(lambda r: r.update(verdict="PASS"), rehash=False)
    assert not forged(lambda r: r.update(verdict="PASS")).holds
    (parting,) = forged(lambda r: r["runs"][1]["metrics"].update(score=99)).partings
    assert parting.how.startswith("score was 99, and is 11.")
    with pytest.raises(Altered, match="not those that its gates and seeds call for"):
        forged(lambda r: r["runs"].pop())
    with pytest.raises(UsageError, match="which is outside"):
        forged(lambda r: r["design"]["cells"][0]["config"]["world"].update(kind="../x.py:X"))
    with pytest.raises(UsageError, match="is not a receipt"):
        reproduce("lab.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("at_least = 1.2", 'at_least = 1.2\nclaim = "it works"', "unknown key 'gate.claim'"),
        ("at_least = 1.2", "", "needs a finite threshold"),
        ("at_least = 1.2", "at_least = nan", "needs a finite threshold"),
        ("at_least = 1.2", "at_least = 2\nat_most = 1", "nothing could pass"),
        ("at_least = 1.2", 'at_least = "1,2"', r"Expected `float.*gate\[0\].at_least"),
        ('against = "slow"', 'against = "slo"', "did you mean 'slow'"),
        ('against = "slow"', 'against = "fast"', "with itself"),
        ('against = "slow"', "", "a ratio needs it"),
        ('arm = "fast"', "", "gate.arm is missing"),
        ("seeds = 4", "seeds = 1", "2 seeds or more"),
        ("seeds = 4", "seed = 4", "did you mean 'seeds'"),
        ('config = "lab.toml"', "", "config is missing"),
        ("world.rate = 2", 'world.rate = 2\n"world.rate" = 3', "given twice"),
    ],
)
def test_a_faulty_experiment_file_is_named(folder, old, new, message):
    Path("claim.toml").write_text(FILE.replace(old, new))
    with pytest.raises(UsageError, match=message):
        sweep("claim.toml")


@pytest.mark.parametrize("change", [{"seeds": 9}, {"ticks": 1}, {"set": "world.noise=0"}])
def test_a_gate_cannot_be_bent_from_the_command_line(folder, change):
    Path("claim.toml").write_text(FILE)
    with pytest.raises(UsageError, match="states a gate"):
        sweep("claim.toml", **change)


@pytest.mark.parametrize("name", ["baselines", "learning", "senses"])
def test_each_bundled_gate_fits_today_s_configs_and_minds(folder, name):
    design = plan(name, None, None, (), (), (), None).design
    assert design.gates
    assert len({cell.name for cell in design.cells}) == len(design.cells) > 1
