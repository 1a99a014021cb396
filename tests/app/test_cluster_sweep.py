import os
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import tickwork
from tickwork import sweep
from tickwork.app import cluster
from tickwork.app.local_cluster import LocalCluster

TESTS = Path(__file__).parents[1]
StandIn = runpy.run_path(TESTS / "standin.py")["StandIn"]
until, lingering, gone = map(
    runpy.run_path(TESTS / "sweeping.py").get, ("until", "lingering", "gone")
)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """Its processes start in an empty folder, and so can find no model by themselves."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("elsewhere"))
        patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("scratch")))
        local = LocalCluster(2)
    with local:
        yield local


def test_each_node_listens_on_one_port_of_the_loopback_address(dask):
    for node in (dask.scheduler, *dask.workers):
        sockets = psutil.Process(node.process.pid).net_connections()
        assert [s.laddr.ip for s in sockets if s.status == "LISTEN"] == ["127.0.0.1"]


def test_a_shipment_keeps_the_layout_of_files_above_and_below_the_folder(dask, tmp_path):
    names = ["model.py", "data/map.csv", "../shared/rules.py"]
    for name in names:
        (tmp_path / "model" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "model" / name).write_text(name)
    shipment = cluster.Shipment().adding(tmp_path / "model", names)
    with cluster.connect(dask.address) as joined:
        folder = joined.client.submit(cluster.Shipment.unpack, shipment).result()
    assert not folder.is_relative_to(tmp_path)
    assert [(folder / name).read_text() for name in names] == names


def test_a_sweep_ships_its_model_and_data_and_brings_back_a_local_sweep_s_traces(dask, cli, folder):
    (folder / "model/data").mkdir(parents=True)
    (folder / "model/data/rate.txt").write_text("2.5")
    (folder / "model/data/bonus.txt").write_text("100")
    for name in ("lab.py", "lab.toml"):
        shutil.move(name, "model")
    fixed, grid = "world.data=data/rate.txt", "world.trouble=read,raise"
    options = ["--seeds", 2, "--set", fixed, "--grid", grid, "--cluster", dask.address]
    runs = cli.json("sweep", "model/lab.toml", *options, "--out", "s", status=1)["runs"]
    local = sweep("model/lab.toml", seeds=2, set=fixed, grid=grid, workers=1).runs
    assert [(r["status"], r["digest"], r["note"]) for r in runs] == [
        (run.status, run.digest, run.note) for run in local
    ]
    assert runs[0]["metrics"]["total"] > 100
    assert tickwork.replay(runs[0]["trace"]).digest == runs[0]["digest"]
    assert not [child for node in dask.workers for child in children_of(node)]


def children_of(node):
    return [c for c in psutil.Process(node.process.pid).children() if not gone(c)]


def test_a_killed_sweep_s_runs_stop(dask, cli, folder):
    mark = folder / "mark"
    settings = ["--set", "world.trouble=linger", "--set", f"world.mark={mark}"]
    command = cli.start("sweep", "lab.toml", "--seeds", 1, *settings, "--cluster", dask.address)
    worker = lingering(mark)
    assert not Path(worker.cwd()).is_relative_to(folder)
    command.kill()
    command.communicate()
    until(lambda: gone(worker))


def test_a_run_that_is_out_of_time_comes_back_marked(dask, folder):
    (run,) = sweep("lab.toml", seeds=1, ticks=10**9, timeout=0.2, cluster=dask.address).runs
    assert run.status == "timeout"
    assert run.tick is None or tickwork.verify(run.trace).digest == run.digest


def kill_host_of(dask, run):
    """Kill the Dask worker under which a run's process is."""
    (host,) = [node for node in dask.workers if node.process.pid == run.ppid()]
    dask.workers.remove(host)
    host.close()
    until(lambda: gone(run))


def test_a_run_whose_worker_is_killed_is_made_again_on_another(dask, folder):
    mark = folder / "mark"
    given = {"world.trouble": "linger", "world.mark": str(mark)}
    with ThreadPoolExecutor() as threads:
        done = threads.submit(sweep, "lab.toml", seeds=1, set=given, cluster=dask.address)
        first = lingering(mark)
        kill_host_of(dask, first)
        until(lambda: mark.read_text() != str(first.pid))
        mark.unlink()
        (run,) = done.result().runs
    assert (run.status, tickwork.replay(run.trace).digest) == ("complete", run.digest)


def test_what_a_lost_worker_may_have_spent_stays_spent(dask, folder):
    dask.add_workers(2 - len(dask.workers))
    with StandIn() as server, ThreadPoolExecutor() as threads:
        server.delay = lambda body: 60 * (len(server.bodies) == 3)
        config = {"agents": [{"kind": "lab.py:Asker"}], "oracle": server.table(), "ticks": 4}
        given = {"seeds": 1, "cluster": dask.address, "out": "s"}
        done = threads.submit(sweep, config, set="oracle.budget_calls=5", **given)
        until(lambda: len(server.bodies) == 3)
        kill_host_of(dask, next(child for node in dask.workers for child in children_of(node)))
        assert (done.result().finished, len(server.bodies)) == (0, 3)
        for budget, calls, finished in [(7, 5, 0), (9, 7, 1)]:
            done = sweep(config, set=f"oracle.budget_calls={budget}", **given)
            assert (len(server.bodies), done.finished) == (calls, finished)


def test_replies_bought_before_a_file_is_found_missing_are_not_bought_again(dask, folder):
    dask.add_workers(2 - len(dask.workers))
    (folder / "late.txt").write_text("7")
    (folder / "late.py").write_text(
        "import tickwork as tw\nclass Late(tw.World):\n"
        "    @tw.system(tw.Phase.DEVELOP)\n    def look(self, ctx):\n"
        "        ctx.metric('read', int(ctx.read('late.txt')) if ctx.tick == 3 else 0)\n"
    )
    with StandIn() as server:
        config = {"world": {"kind": "late.py:Late"}, "agents": [{"kind": "lab.py:Asker"}]}
        config |= {"oracle": server.table(), "ticks": 4}
        done = sweep(config, seeds=1, cluster=dask.address, out="s")
        assert (done.finished, len(server.bodies)) == (1, 4)
    assert not list(folder.rglob("*.spare"))


def test_a_worker_with_other_code_is_refused_by_name(dask, root, tmp_path):
    other = tmp_path / "tickwork"
    for part in ("app", "runtime", "traces", "agents", "world"):
        shutil.copytree(root / part, other / part)
    shutil.copy(root / "__init__.py", other)
    with (other / "runtime/rng.py").open("a") as file:
        file.write("\n_DIRECT = 17\n")
    (stranger,) = dask.add_workers(1, {"PYTHONPATH": os.fspath(tmp_path)})
    try:
        refused = pytest.raises(tickwork.UsageError, match=r"127.0.0.1:\d+ has other code for Tick")
        with refused, cluster.connect(dask.address):
            pass
    finally:
        dask.workers.pop().close()
    assert stranger.process.poll() is not None


@pytest.mark.parametrize("address", ["", "nonsense://127.0.0.1:1", "tcp://127.0.0.1:port"])
def test_a_bad_address_is_one_message(address):
    with pytest.raises(tickwork.UsageError, match="scheduler"), cluster.connect(address):
        pass


def test_a_cluster_that_loses_its_workers_or_its_scheduler_ends_the_sweep(dask, folder):
    """It stands last, since it ends the cluster."""

    def end(nodes):
        return lambda done, total: [node.close() for node in nodes]

    hung = {"world.trouble": "hang", "world.mark": str(folder)}  # so that no run gets in first
    given = {"seeds": 50, "set": hung, "cluster": dask.address, "out": "s"}
    with pytest.raises(cluster.ClusterLost, match="has had no workers"):
        sweep("lab.toml", wait=0, progress=end(dask.workers), **given)
    assert Path("s/runs.csv").read_text().count("pending") == 50
    dask.add_workers(1)
    with pytest.raises(cluster.ClusterLost):
        sweep("lab.toml", progress=end([dask.scheduler]), **given)
