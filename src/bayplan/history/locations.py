"""Telling a database from a file of text, without importing a database's library."""

import re
from contextlib import suppress
from pathlib import Path

_SQLITE = b"SQLite format 3\0"
_ADDRESS = re.compile(r"://|:.*@|password\s*=", re.DOTALL)


def is_url(location: str) -> bool:
    """Also true of a mistyped one, which must not be shown as a file's name would be: it may hold a password."""
    if not _ADDRESS.search(location):
        return False
    with suppress(OSError):
        return not Path(location).exists()
    return True


def is_database(location: str) -> bool:
    with suppress(OSError):
        if location != "-" and Path(location).is_file():  # a pipe can be read only once
            with Path(location).open("rb") as file:
                return file.read(len(_SQLITE)) == _SQLITE
    return is_url(location)
