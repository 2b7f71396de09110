"""Bundled studies, installed as ``difsim.experiments``."""
