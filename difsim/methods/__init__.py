"""Anchor methods, composed of a class, a strategy and wrappers. They know no model."""

from difsim.methods.notation import catalogue, parse
from difsim.methods.sample import Decision, Method, Sample, Setting, Stage

__all__ = ["Decision", "Method", "Sample", "Setting", "Stage", "catalogue", "parse"]
