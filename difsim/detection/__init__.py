"""The DIF analysis of a real test: from a response file to the items to review."""

from difsim.detection.analysis import detect
from difsim.detection.result import Comparison, Detection, Impact, Linked, Step

__all__ = ["Comparison", "Detection", "Impact", "Linked", "Step", "detect"]
