import os
import shutil

import psutil
import pytest

import tickwork
from tickwork.app import cluster
from tickwork.app.local_cluster import LocalCluster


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
