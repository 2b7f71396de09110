"""The one process that may change a store."""

import glob
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from difsim.errors import DifsimError
from difsim.store.manifest import Manifest
from difsim.store.metadata import ROOT, metadata_files, read_manifest
from difsim.store.pages import Page, Piece, Values, stage
from difsim.store.variables import VARIABLES

# Inside an array's folder, because Zarr warns of strange files in a group's.
_WORK = "status/.writer"
_THREADS = 8


class Writer:
    """Changes a locked store by renaming finished files into it. Get one from `writing`."""

    def __init__(self, path: Path, spool: Path) -> None:
        self.path = path
        self.spool = spool  # where this writer, and its workers, prepare files
        self.manifest = read_manifest(path)
        self._held: dict[Page, list[tuple[Piece, Values]]] = defaultdict(list)
        self._held_files: list[Mapping[str, bytes]] = []

    def describe(self, manifest: Manifest) -> None:
        """Replace the manifest, grow the arrays to match, and add any that an old store lacks."""
        has_arrays = all((self.path / variable.name / ROOT).exists() for variable in VARIABLES)
        if manifest == self.manifest and has_arrays:
            return
        files = metadata_files(manifest)
        with _disk_errors(self.path):
            for key in files:
                (self.path / key).parent.mkdir(exist_ok=True)
        self.write(files)
        for key in self.manifest.study.data.written():
            if f"{key}/{ROOT}" not in files:  # the study now words its conditions another way
                shutil.rmtree(self.path / key, ignore_errors=True)
        self.manifest = manifest

    def write(self, files: Mapping[str, bytes]) -> None:
        """Store files, in order. None is stored unless there is room for all."""
        with _disk_errors(self.path):
            self.commit(stage(files, self.spool))

    def commit(self, staged: Mapping[str, str]) -> None:
        """Move files from the spool to their keys, in order."""
        with _disk_errors(self.path):
            for key, name in staged.items():
                os.replace(f"{self.spool}/{name}", f"{self.path}/{key}")  # noqa: PTH105 (speed)

    def hold(self, piece: Piece, values: Values) -> None:
        """Keep values until `flush`, which rewrites each page once for all its pieces."""
        self._held[piece.page].append((piece, values))

    def hold_files(self, files: Mapping[str, bytes]) -> None:
        """Keep a piece's whole chunks until `flush`."""
        self._held_files.append(files)
        if len(self._held_files) >= 2 * _THREADS:
            self.flush()

    def flush(self) -> None:
        """Store all that is held. Threads overlap the waits for the disk."""
        with ThreadPoolExecutor(_THREADS) as threads:
            list(threads.map(self.write, self._held_files))
            self._held_files.clear()
            # Only afterwards, since a page's truth may be in both.
            list(threads.map(self._rewrite, self._held))
            self._held.clear()

    def _rewrite(self, page: Page) -> None:
        layout, pieces = self.manifest.layout, self._held[page]
        arrays = {v.name: layout.read(self.path, page, v) for v in VARIABLES}
        for piece, values in pieces:
            layout.place(piece, values, arrays)
        self.write(layout.encode(page, arrays, {m for piece, _ in pieces for m in piece.methods}))


@contextmanager
def writing(path: Path, manifest: Manifest) -> Iterator[Writer]:
    """Lock the store at this path. If there is none, first create it with this manifest."""
    with _disk_errors(path):
        if is_vacant(path):
            _create(path, manifest)
        read_manifest(path)  # before anything is put into a folder that may not be ours
        (path / _WORK).mkdir(exist_ok=True)
        lock = FileLock(path / _WORK / "lock")
        try:
            lock.acquire(timeout=1)
        except Timeout:
            raise DifsimError(
                f"Another run is writing to {path}. Wait for it or stop it, "
                "or give another path and merge the stores later."
            ) from None
    # A spool of its own, so that a dead writer's workers cannot reach this one.
    spool = path / _WORK / f"spool-{uuid4().hex}"
    try:
        _remove([*spool.parent.glob("spool-*"), *_drafts(path)])
        with _disk_errors(path):
            spool.mkdir()
        yield Writer(path, spool)
    finally:
        shutil.rmtree(spool, ignore_errors=True)
        lock.release()


def is_being_written(path: str | PathLike[str]) -> bool:
    """Whether a run has this store locked at the moment."""
    work = Path(path).expanduser() / _WORK
    if not any(work.glob("spool-*")):  # which a run removes, unless it is killed
        return False
    try:
        with FileLock(work / "lock", timeout=0):
            return False
    except OSError:  # the lock is held, or is another user's, and the spool is all there is to see
        return True


def is_vacant(path: Path) -> bool:
    """Whether a new store may take this path: nothing is there, or an empty folder."""
    return not path.exists() or (path.is_dir() and path != Path.cwd() and not any(path.iterdir()))


@contextmanager
def drafting(path: Path, manifest: Manifest) -> Iterator[Writer]:
    """Build a new store out of sight. It appears at the path whole, or not at all."""
    draft = path.with_name(f".{path.name}.{uuid4().hex}.draft")
    try:
        with _disk_errors(path):
            for key, content in metadata_files(manifest).items():
                (draft / key).parent.mkdir(parents=True, exist_ok=True)
                (draft / key).write_bytes(content)
            (draft / _WORK).mkdir()
            yield Writer(draft, draft / _WORK)
            draft.replace(path)
        _remove(_drafts(path))  # of earlier attempts that were killed
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _create(path: Path, manifest: Manifest) -> None:
    try:
        with drafting(path, manifest):
            pass
    except DifsimError:
        if is_vacant(path):  # or else another run has just created it
            raise


def _drafts(path: Path) -> Iterator[Path]:
    return path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 32}.draft")


def _remove(folders: Iterable[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _disk_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DifsimError(
            f"Cannot write to {path}: {error.strerror}. Nothing stored is lost; "
            "make room or mend the path, and run the same command again."
        ) from error
