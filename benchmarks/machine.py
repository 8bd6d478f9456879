"""Names the machine, and imitates one with AVX2 alone. It imports no library until it must."""

import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

# Each library reads its own when it is imported. Pillow and `dithering` have no AVX-512 to lose.
_AVX2_ALONE = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",  # Or Numba would add the processor's own to Haswell's.
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",  # As NumPy 2.4 names them.
}
_XLA_FLAG = "--xla_cpu_max_isa=AVX2"
_VECTORS = {  # By NumPy's names, widest first.
    "X86_V4": ("AVX-512", 512),
    "AVX512F": ("AVX-512", 512),
    "X86_V3": ("AVX2", 256),
    "AVX2": ("AVX2", 256),
    "ASIMD": ("NEON", 128),
}


def imitate_avx2() -> None:
    """For this process and its children.

    XLA's matrix products ignore the flag, so those of BLAS and PyTorch are left alone too.
    """
    assert "numpy" not in sys.modules
    os.environ.update(_AVX2_ALONE, XLA_FLAGS=f"{os.environ.get('XLA_FLAGS', '')} {_XLA_FLAG}")
    if (found := vectors()[0]) != "AVX2":
        sys.exit(f"--avx2 needs an x86 processor and NumPy 2.4 or later; NumPy uses {found}")


def vectors() -> tuple[str, int]:
    """The widest vector instructions in use, and their bits."""
    import numpy as np

    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    in_use = extensions.get("baseline", []) + extensions.get("found", [])
    return next((_VECTORS[name] for name in _VECTORS if name in in_use), ("SSE", 128))


def accelerator() -> tuple[str, str]:
    """Such as "GPU" and its model; or two empty names."""
    import jax

    device = jax.devices()[0]
    return ("", "") if device.platform == "cpu" else (device.platform.upper(), device.device_kind)


def is_imitated() -> bool:
    return _XLA_FLAG in os.environ.get("XLA_FLAGS", "")


def description() -> str:
    from halftone_jax.core import cores

    name, bits = vectors()
    limit = "limited to" if is_imitated() else "with"
    return (
        f"{accelerator()[1]}{' beside ' * any(accelerator())}"
        f"{_processor()}, {cores.COUNT} core{'s' * (cores.COUNT > 1)}, {limit} {name} "
        f"({bits}-bit vectors); Python {platform.python_version()}, JAX {metadata.version('jax')}"
    )


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    fields = dict(re.findall(r"^(model name|cpu family)\s*: (.*)$", text, re.MULTILINE))
    name = fields.get("model name") or platform.processor() or platform.machine()
    # A virtual machine may give no more of the name than "AMD EPYC".
    return f"{name} (family {fields['cpu family']})" if "cpu family" in fields else name
