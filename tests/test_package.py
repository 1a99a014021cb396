import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import tickwork

UNSHIPPED = ("tests/", "docs/", "examples/", "benchmarks/", ".")


def test_the_wheel_is_whole_and_runs_from_another_folder(root, tmp_path):
    listed = subprocess.run(
        ["git", "ls-files"], cwd=root, capture_output=True, text=True, check=True
    )
    files = [name for name in listed.stdout.splitlines() if not name.startswith(UNSHIPPED)]
    for name in files:
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / name, tmp_path / "source" / name)
    uv = os.environ.get("UV", "uv")
    subprocess.run(
        [uv, "build", "--quiet", "--wheel", "--python", sys.executable, "--out-dir", ".", "source"],
        cwd=tmp_path,
        check=True,
    )
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
        archive.extractall(tmp_path / "site")
    source = [name for name in files if name.endswith((".py", ".typed")) or "/" in name]
    assert shipped == {f"tickwork/{name}" for name in source if not name.endswith("ruff.toml")}

    # -S leaves out the checkout's own install, and the path brings back just the dependencies.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", "-m", "tickwork", "run", "episode", "--ticks", "10", "--json"]
    env = os.environ | {"PYTHONPATH": path, "NUMBA_DISABLE_JIT": "1"}
    (tmp_path / "work").mkdir()
    (tmp_path / "work/agents.py").write_text("raise SystemExit('the user has an agents.py')")
    done = subprocess.run(command, cwd=tmp_path / "work", env=env, capture_output=True, check=True)
    assert (
        json.loads(done.stdout)["digest"]
        == tickwork.run("episode", ticks=10, out=tmp_path / "a").digest
    )
