import atexit
import gc
import importlib
import json
import os
import tempfile

import jax
import pytest

# The workers, and the programs that they start, share what they compile, for this run alone.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _compiled = tempfile.TemporaryDirectory()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _compiled.name
    atexit.register(_compiled.cleanup)
jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)

jax.config.update("jax_numpy_rank_promotion", "raise")
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"  # For the programs that tests start.

# Compiling is most of the suite's time, and LLVM's later passes are a third of that. XLA's own
# passes stay on, and the tests that start the command leave this out.
os.environ["XLA_FLAGS"] = f"--xla_backend_optimization_level=1 {os.environ.get('XLA_FLAGS', '')}"

# Tracing makes many small objects and notes each one's call stack, which pytest has made deep.
gc.set_threshold(100_000, 20, 50)
jax.config.update("jax_traceback_in_locations_limit", 0)


@pytest.fixture
def unoptimised():
    """For tests whose arrays are so small that any optimising costs more than it saves."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def over_two_seeds():
    """The rows of a study's tables over a run's results, and a copy that is ten points worse."""

    from experiments import settings
    from experiments.repeats import Runs
    from experiments.runner import launch

    def worsen(entry):
        return entry | {"value": entry["value"] - 0.1} if "low" in entry else entry

    def tables(results):
        study = importlib.import_module(launch.STUDIES[results["study"]])
        values = settings.define_flags(study.Settings)
        for name, text in results["flags"].items():
            values[name].parse(text)
        worse = json.loads(json.dumps(results), object_hook=worsen)
        tables = study.tables(settings.from_flags(study.Settings, values), Runs([results, worse]))
        return [[list(row) for row in table.rows] for table in tables]

    return tables
