"""The default method, which carries the uncertainty about the anchor into each test."""

from dataclasses import dataclass

from difsim.batch import Mask
from difsim.methods.sample import Decision, Sample, Setting


@dataclass(frozen=True)
class Calibrated:
    """test every item, allowing for the uncertainty about the anchor"""

    def __str__(self) -> str:
        return "default"

    def __call__(self, sample: Sample, candidates: Mask) -> Decision:
        raise NotImplementedError

    def obstacle(self, setting: Setting) -> str | None:
        return None
