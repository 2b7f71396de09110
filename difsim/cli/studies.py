"""Commands that help to write a study."""

import shlex
import sys
from pathlib import Path

from difsim.errors import DifsimError


def new(file: Path, /) -> None:
    """Write a commented study to start from.

    Parameters
    ----------
    file
        A TOML file that does not exist yet.
    """
    from difsim.study import template

    write_new(file, template())
    print(f"Wrote {file}. Edit it, then: difsim run {shlex.quote(str(file))}", file=sys.stderr)


def methods() -> None:
    """List the methods, tests, outcomes and studies that can be named."""
    from difsim.present.names import names

    print(names())


def write_new(path: Path, text: str) -> None:
    """Write a file that does not exist yet."""
    try:
        with path.expanduser().open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise DifsimError(f"{path} exists already. Remove it, or give another name.") from None
    except OSError as error:
        raise DifsimError(f"Cannot write {path}: {error.strerror}. Give another path.") from None
