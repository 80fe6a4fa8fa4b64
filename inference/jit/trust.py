"""Whether anyone but this user and root could have chosen what a path holds.

A checksum cannot say so, since whoever writes a file can write its checksum. Nor can the file's
owner alone: whoever can write to a folder on the way can put any of root's files there, by a link
or by renaming. So every step from the root is checked, through each symbolic link. A path that
passes can be changed only by this user or root, so it is safe to open afterwards.
"""

import errno
import os
import stat
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

_MOST_LINKS = 40  # as in Linux


class Exposure(NamedTuple):
    place: Path
    why: str

    def __str__(self) -> str:
        return f"{self.place} {self.why}"


def find_exposure(path: Path) -> Exposure | None:
    """The first step of an absolute path that others control. Raises OSError if one is missing."""
    if sys.platform == "win32":
        return None
    folder, pending, links = Path("/"), list(reversed(path.parts)), 0
    while pending:
        name = pending.pop()
        place = folder.parent if name == ".." else folder / name
        status = place.lstat()
        is_folder, is_link = stat.S_ISDIR(status.st_mode), stat.S_ISLNK(status.st_mode)
        if status.st_uid not in (0, os.geteuid()):
            return Exposure(place, "belongs to another user")
        # In a sticky folder, such as /tmp, others can add names but not change ours. They could
        # still have hard-linked a file or link of ours there, but not a folder.
        ours_alone = is_folder or (is_link and status.st_nlink == 1)
        if not ours_alone and _others_can_write(folder, folder.lstat()):
            return Exposure(folder, "can be written by other users")
        if is_link:
            if (links := links + 1) > _MOST_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), os.fspath(path))
            pending += reversed(place.readlink().parts)
            continue
        passed_through = is_folder and bool(pending) and status.st_mode & stat.S_ISVTX
        if not passed_through and _others_can_write(place, status):
            return Exposure(place, "can be written by other users")
        folder = place
    return None


def _others_can_write(place: Path, status: os.stat_result) -> bool:
    if status.st_mode & stat.S_IWOTH:
        return True
    if not status.st_mode & stat.S_IWGRP:
        return False
    # With an access list, the group's bits are only the most that the list grants to anyone.
    return not _is_private_group(status.st_gid, os.geteuid()) or _has_access_list(place)


@cache
def _is_private_group(gid: int, uid: int) -> bool:
    """Debian gives each user a group of their own, and often a umask that lets it write."""
    import grp
    import pwd

    try:
        group = grp.getgrgid(gid)
        trusted = {pwd.getpwuid(number).pw_name for number in (0, uid)}
    except KeyError:
        return False
    members = {*group.gr_mem, *(user.pw_name for user in pwd.getpwall() if user.pw_gid == gid)}
    # A directory server may not list its users, so the name must show that the group is private.
    return group.gr_name in trusted and members <= trusted


def _has_access_list(place: Path) -> bool:
    if sys.platform != "linux":
        return False
    try:
        return "system.posix_acl_access" in os.listxattr(place)
    except OSError as error:
        return error.errno != errno.ENOTSUP
