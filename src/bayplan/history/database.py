"""Opening a history, in a SQLite file or on a PostgreSQL server. No message from here holds a password."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, func, inspect, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from bayplan.history.locations import is_url
from bayplan.history.schema import FORMAT, FORMAT_TABLE
from bayplan.objects.documents import printable
from bayplan.objects.errors import InputError

_LOCK = int.from_bytes(b"bayplan")
_PATIENCE = 30  # seconds
_SERVER_DEFAULTS = {"connect_timeout": "10", "keepalives_idle": "30", "tcp_user_timeout": "60000"}
_BAD_URL = (
    "the database's address is not a file's path, nor like postgresql://USER:PASSWORD@HOST:PORT/NAME; "
    "in a password, write @ as %40 and ? as %3F"
)


class UnavailableError(InputError):
    """The database refused a statement, or cannot be reached."""


class Database:
    """Every method raises InputError."""

    def __init__(self, location: str, *, create: bool = False) -> None:
        url = _url_of(location)
        self._is_file = url.drivername == "sqlite"
        self._secrets = [str(each) for each in (url.password, *map(url.query.get, ("password", "sslpassword"))) if each]
        if self._is_file:
            path = Path(url.database or "")
            self.name = printable(str(path))
            if not path.is_file() and not (create and path.parent.is_dir() and not path.exists()):
                problem = "this is not a file" if path.exists() else "its folder does not exist" if create else ""
                raise InputError(f"{self.name}: {problem or 'there is no such file; `bayplan record` makes one'}")

            def connect() -> sqlite3.Connection:
                """The driver's own transactions would leave out reads and changes of the schema."""
                return sqlite3.connect(path.absolute(), _PATIENCE, isolation_level=None, check_same_thread=False)

            self._engine = create_engine(url, creator=connect)
            return
        shown = URL.create("postgresql", url.username, None, url.host, url.port, url.database)
        self.name = printable(shown.render_as_string())
        if not find_spec("psycopg"):
            raise InputError("PostgreSQL needs the postgres extra: run pip install '.[postgres]' in a clone")
        url = url.set(drivername="postgresql+psycopg", query={**_SERVER_DEFAULTS, **url.query})
        try:
            self._engine = create_engine(url, pool_pre_ping=True)
        except ArgumentError:
            raise InputError(_BAD_URL) from None

    def close(self) -> None:
        self._engine.dispose()

    def upgrade(self) -> None:
        """Makes the tables, or brings them to this version's format, all in one transaction."""
        with self._transaction(write=True) as connection:
            if self._format(connection) < FORMAT:
                from alembic import command
                from alembic.config import Config

                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", "bayplan.history:migrations")
                command.upgrade(config, "head")

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        """Writers take turns, and a reader sees one moment."""
        with self._transaction(write=write) as connection:
            if not (found := self._format(connection)):
                raise InputError(f"{self.name}: this database has no history; `bayplan record` writes one")
            if write and found < FORMAT:  # the formats so far are all read alike
                raise InputError(f"{self.name}: this history has format {found}; `bayplan record` upgrades it")
            yield connection

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                if self._is_file:
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                elif write:
                    # So that a recorder whose machine has gone does not hold the lock for good.
                    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
                    connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
                else:
                    connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                yield connection
        except DBAPIError as error:
            problem = str(error.orig).strip().partition("\n")[0]
            for secret in self._secrets:
                problem = problem.replace(secret, "***")
            raise UnavailableError(printable(f"{self.name}: {problem}")) from None

    def _format(self, connection: Connection) -> int:
        """0 where there are no tables yet."""
        if not inspect(connection).has_table(FORMAT_TABLE):
            return 0
        found = str(connection.scalar(text(f"SELECT version_num FROM {FORMAT_TABLE}")) or 0)
        if not found.isdecimal() or int(found) > FORMAT:
            problem = f"a later bayplan wrote this history in format {found}, and this one knows {FORMAT}"
            raise InputError(printable(f"{self.name}: {problem}; upgrade bayplan"))
        return int(found)


def _url_of(location: str) -> URL:
    if not location:
        raise InputError("--db is empty")
    if not is_url(location):
        return URL.create("sqlite", database=location)
    # With a stray @, part of the password would be taken for the host's name, and shown.
    if location.count("@") <= 1 and "@" not in location.partition("?")[2]:
        with suppress(ArgumentError, ValueError):
            url = make_url(location)
            if url.get_backend_name() in ("postgresql", "postgres"):
                return url
            if url.get_backend_name() == "sqlite" and url.database:
                return URL.create("sqlite", database=url.database)
    raise InputError(_BAD_URL)
