"""The numbers that define the catalog's methods, each with its credit."""

import json
from importlib import resources
from typing import Any


def read_table(name: str) -> dict[str, Any]:
    """The entries of the JSON file with this name."""
    return json.loads((resources.files(__package__) / f"{name}.json").read_bytes())
