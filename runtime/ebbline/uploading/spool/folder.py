"""The spooled folder on disk. Names are relative to it, and no symbolic link is ever followed."""

import errno
import fcntl
import os
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ebbline.errors import EbblineError
from ebbline.throttle import Throttle
from ebbline.uploading.source import Source, Stamp
from ebbline.uploading.spool.journal import STATE_FOLDER

if sys.platform == "linux":
    from inotify_simple import INotify, flags

GONE = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP}
"""What opening a name gives once it is no longer a file in the folder."""

_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_STATE = os.fsencode(STATE_FOLDER)


class Folder:
    """Holds the folder's lock until `close`.

    Attributes:
        unread: Some part of it could not be listed.
    """

    def __init__(self, path: Path, complaints: Throttle) -> None:
        self.path, self.unread = path, False
        self._prefix, self._complaints = os.fsencode(path) + b"/", complaints
        try:
            self._root = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise EbblineError(f"cannot read {path}: {error.strerror}") from None
        try:
            fcntl.flock(self._root, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._root)
            raise EbblineError(f"another spooler is already running on {path}") from None
        self._watched: dict[int, bytes] = {}
        self._inotify = None
        if sys.platform == "linux":
            try:
                self._inotify = INotify()
            except OSError as error:
                self._unwatched(error)

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
        os.close(self._root)

    def is_in_place(self) -> bool:
        """Whether its path still leads to it. New files would else appear where nothing watches."""
        try:
            return os.path.samestat(self.path.stat(), os.fstat(self._root))
        except OSError as error:
            return error.errno not in GONE

    def walk(self, top: bytes = b"") -> Iterator[bytes]:
        """The files under `top`, which is empty or ends in a slash. Its folders are watched from now on."""
        folders = [top]
        while folders:
            folder = folders.pop()
            try:
                self._watch(folder)
                with self._parent(folder) as (parent, _), os.scandir(parent) as entries:
                    for entry in entries:
                        name = os.fsencode(entry.name)
                        if entry.is_file(follow_symlinks=False):
                            yield folder + name
                        elif entry.is_dir(follow_symlinks=False) and name != _STATE:
                            folders.append(folder + name + b"/")
            except OSError as error:
                if error.errno not in GONE and folder != b"lost+found/":
                    self.unread = True
                    self._complaints.warning(
                        "folder_unread", folder=os.fsdecode(folder), cause=error.strerror
                    )

    def news(self) -> tuple[set[bytes], set[bytes]]:
        """The files that were written or removed since the last call, and the folders to walk again."""
        files: set[bytes] = set()
        folders: set[bytes] = set()
        for event in self._inotify.read(timeout=0) if self._inotify else ():
            if event.mask & flags.IGNORED:
                self._watched.pop(event.wd, None)
            elif event.mask & flags.Q_OVERFLOW:
                folders.add(b"")
            elif event.wd in self._watched and event.name != STATE_FOLDER:
                name = self._watched[event.wd] + os.fsencode(event.name)
                if event.mask & flags.ISDIR:
                    folders.add(name + b"/")
                else:
                    files.add(name)
        return files, folders

    def stamp(self, name: bytes) -> Stamp | None:
        """None if there is no such regular file. Raises `OSError` if that cannot be told."""
        try:
            with self._parent(name) as (parent, last):
                status = os.stat(last, dir_fd=parent, follow_symlinks=False)
        except OSError as error:
            if error.errno in GONE:
                return None
            raise
        return Stamp.of(status) if stat.S_ISREG(status.st_mode) else None

    def open(self, name: bytes) -> Source:
        return Source(self._open(name), os.fsdecode(self._prefix + name))

    def is_being_written(self, name: bytes) -> bool:
        """Whether a program has it open for writing. Linux says so to the file's owner and to root."""
        if sys.platform != "linux":
            return False
        try:
            file = self._open(name)
            try:
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the usual SIGIO would end the process
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            finally:
                os.close(file)
        except OSError as error:
            return error.errno == errno.EAGAIN
        return False

    def delete(self, name: bytes, stamp: tuple[int, int, int]) -> bool:
        """Delete the file if it is still that version, and no program may add to it."""
        try:
            if self.is_being_written(name) or self.stamp(name) != stamp:
                return False
            with self._parent(name) as (parent, last):
                os.unlink(last, dir_fd=parent)
        except OSError as error:
            self._complaints.warning("not_deleted", file=os.fsdecode(name), cause=error.strerror)
            return False
        return True

    def _open(self, name: bytes) -> int:
        with self._parent(name) as (parent, last):
            return os.open(last, _READ, dir_fd=parent)

    @contextmanager
    def _parent(self, name: bytes) -> Iterator[tuple[int, bytes]]:
        """The descriptor of the folder that holds `name`, reached a step at a time, and its last part."""
        *steps, last = name.split(b"/")
        parent = self._root if last else os.open(".", _READ, dir_fd=self._root)  # a listing has a position
        try:
            for step in steps:
                outer, parent = parent, os.open(step, _READ | os.O_DIRECTORY, dir_fd=parent)
                if outer != self._root:
                    os.close(outer)
            yield parent, last
        finally:
            if parent != self._root:
                os.close(parent)

    def _watch(self, folder: bytes) -> None:
        if self._inotify:
            mask = flags.CREATE | flags.CLOSE_WRITE | flags.MOVED_TO | flags.MOVED_FROM | flags.DELETE
            try:
                self._watched[self._inotify.add_watch(self._prefix + folder, mask | flags.ONLYDIR)] = folder
            except OSError as error:
                if error.errno not in GONE:
                    self._unwatched(error)

    def _unwatched(self, error: OSError) -> None:
        self._complaints.warning("not_watching", cause=error.strerror, effect="new files wait for a scan")
