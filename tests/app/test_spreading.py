import pytest

import tickwork
from tickwork.app.local_cluster import LocalCluster
from tickwork.runtime.loader import Loader
from tickwork.runtime.shards import Host
from tickwork.runtime.spread import spread


def spread_here(run, workers):
    """The real messages, without a transport."""
    hosts = [Host(Loader(run.loader.folder)) for _ in range(workers)]
    spread(
        run.colony, workers, lambda orders: {n: hosts[n].obey(order) for n, order in orders.items()}
    )


@pytest.mark.parametrize("workers", [1, 3, 25])
def test_the_digests_are_those_of_a_local_run_at_any_worker_count(folder, prove, workers):
    digests = []
    for spreading in (False, True):
        with tickwork.start("flock.toml") as run:
            if spreading:
                spread_here(run, workers)
            run.step(15)
            run.set("agents.0.boldness", 0.3)
            run.set("agents.0.fed", 1)
            run.step(15)
        digests.append(run.digest)
    assert digests[0] == digests[1]
    prove(run.path)


def test_the_bundled_mind_spreads(folder):
    digests = []
    for spreading in (False, True):
        with tickwork.start("colony", set={"agents.0.count": 12}) as run:
            if spreading:
                spread_here(run, 2)
            run.step(20)
        digests.append(run.digest)
    assert digests[0] == digests[1]


def test_a_spreading_step_that_changes_a_shared_field_is_refused(folder):
    model = folder / "flock.py"
    model.write_text(model.read_text() + "        self.boldness /= 2\n")
    with tickwork.start("flock.toml") as run:
        spread_here(run, 2)
        with pytest.raises(tickwork.RunFailed, match="tick 1, cohort Hens: it spreads"):
            run.step()


def test_workers_are_refused_for_a_model_with_nothing_to_spread(folder):
    with pytest.raises(tickwork.UsageError, match="spreads = True"):
        tickwork.run("commons.toml", workers=2, out="a")
    assert not (folder / "a").exists()


def test_a_real_cluster_gives_the_same_digest_even_when_a_worker_is_killed(folder, caplog):
    straight = tickwork.run("flock.toml", ticks=40)
    with LocalCluster(2) as cluster:

        def kill(tick, target):
            if tick == 12:
                cluster.workers[0].close()

        ran = tickwork.run("flock.toml", cluster=cluster.address, progress=kill)
        assert "was lost after tick 12" in caplog.text
        assert (
            tickwork.resume(ran.trace, ticks=40, cluster=cluster.address).digest == straight.digest
        )
    assert tickwork.replay(ran.trace).digest == straight.digest


def test_the_command_line_starts_workers_on_this_machine(cli):
    assert (
        cli.json("run", "flock.toml", "--workers", 1)["digest"] == tickwork.run("flock.toml").digest
    )
