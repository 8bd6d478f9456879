import jax
import pytest

from halftone_jax.models import kernel_network, pattern_network, restorer

jax.config.update("jax_numpy_rank_promotion", "raise")
# These three still add biases of rank 1.
for module, name in (kernel_network, "apply"), (pattern_network, "logits"), (restorer, "apply"):
    if hasattr(module, name):
        setattr(module, name, jax.numpy_rank_promotion("allow")(getattr(module, name)))


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """The programs that tests start must not fill the user's compilation cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
