"""The command line. Its modules import the rest of difsim only when a command runs."""

from difsim.cli.app import main

__all__ = ["main"]
