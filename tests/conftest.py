import gc
import os

import jax
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"  # For the programs that tests start.

# Tracing makes many small objects and notes each one's call stack, which pytest has made deep.
gc.set_threshold(100_000, 20, 50)
jax.config.update("jax_traceback_in_locations_limit", 0)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """The programs that tests start must not fill the user's compilation cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
