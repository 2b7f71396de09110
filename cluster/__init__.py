"""Bundled job-queue profiles, installed as ``difsim.cluster``."""
