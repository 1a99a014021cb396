import os
import subprocess
import sys


def test_a_kernel_is_cached_until_a_function_or_constant_in_another_file_changes(tmp_path):
    (tmp_path / "main.py").write_text(
        "import logging, rules, tickwork\n"
        "logging.basicConfig(level='INFO')\n"
        "@tickwork.kernel\n"
        "def apply(x):\n"
        "    return rules.grow(x)\n"
        "print(apply(10))\n"
    )

    def run(rate, operator):
        rules = f"from tickwork import portable\nRATE = {rate}\n"
        rules += f"@portable\ndef grow(x):\n    return x {operator} RATE\n"
        (tmp_path / "rules.py").write_text(rules)
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(
            [sys.executable, "-B", "main.py"],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
            check=True,
        )
        return int(done.stdout), "Compiling" in done.stderr

    assert [run(2, "*"), run(2, "*"), run(3, "*"), run(3, "+")] == [
        (20, True),
        (20, False),
        (30, True),
        (13, True),
    ]
