"""A run's private folder, and the clean-up that follows the run however it ends."""

import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from distributed import Security

from difsim.errors import DifsimError

# Waits for its input to close, as it does even if the driver is killed. Then it runs the last
# command that it was sent, and removes the folder. It ignores the signals that a queue, or a
# logout, sends to every process at once.
_JANITOR = 'trap "" HUP INT TERM; while read -r l; do last=$l; done; eval "$last"; rm -rf "$1"'


class PrivateFolder:
    """A folder that only its owner can enter, for TLS keys, job scripts and logs."""

    def __init__(self, parent: Path | None = None) -> None:
        try:
            self.path = Path(tempfile.mkdtemp(prefix=".difsim-", dir=parent))
        except OSError as error:
            raise _unwritable(parent or Path(tempfile.gettempdir()), error) from None
        self._janitor = shutil.which("sh") and subprocess.Popen(
            ["sh", "-c", _JANITOR, "difsim-janitor", self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # out of reach of Ctrl-C
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._janitor:
            self._janitor.communicate()
        shutil.rmtree(self.path, ignore_errors=True)

    def at_exit(self, command: list[str]) -> None:
        """Have this command, in place of any earlier one, run when the run ends."""
        assert self._janitor
        print(shlex.join(command), file=self._janitor.stdin, flush=True)

    def write(self, name: str, text: str) -> Path:
        path = self.path / name
        try:
            path.touch(mode=0o600)
            path.write_text(text)
        except OSError as error:
            raise _unwritable(self.path.parent, error) from None
        return path

    def security(self) -> Security:
        """A fresh key and certificate, which each end of a connection demands of the other."""
        fresh = Security.temporary()
        key = str(self.write("key.pem", fresh.tls_client_key))
        certificate = str(self.write("certificate.pem", fresh.tls_client_cert))
        files = {"tls_ca_file": certificate}
        for role in ("client", "scheduler", "worker"):
            files |= {f"tls_{role}_key": key, f"tls_{role}_cert": certificate}
        return Security(require_encryption=True, **files)


def _unwritable(folder: Path, error: OSError) -> DifsimError:
    return DifsimError(
        f"Cannot write this run's keys and scripts to {folder}: {error.strerror}. Make room, or "
        "name another folder in TMPDIR or, for a job queue, the profile's shared-temp-directory."
    )
