from pathlib import Path

import anyio
import pytest

from tickwork.world.minecraft import install


@pytest.fixture(scope="module")
def node():
    """Node and Minecraft's packages, installed once into a cache inside the checkout."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(Path(__file__).parents[2] / ".tools/cache"))
        yield anyio.run(install.prepare)
