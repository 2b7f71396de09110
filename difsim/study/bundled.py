"""The studies that ship with difsim."""

from pathlib import Path

import difsim.experiments as experiments


def bundled_studies() -> dict[str, Path]:
    """Each bundled study's file, by name."""
    return {path.stem: path for path in sorted(Path(experiments.__file__).parent.glob("*.toml"))}


def template() -> str:
    """A commented study file to start from."""
    return Path(__file__).with_name("template.toml").read_text(encoding="utf-8")
