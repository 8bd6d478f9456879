"""The trained models that come with the package."""

from pathlib import Path


def path_of(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.npz")
