"""SQLite and DuckDB: a file is opened again, and a database in memory is copied into the image."""

from __future__ import annotations

import os
import pickle
import sys
import tempfile
import uuid
from contextlib import closing, suppress
from typing import Any

from .definitions import set_attributes

SQLITE_SETTINGS = "isolation_level", "row_factory", "text_factory"


def _quoted(name: str, quote: str = '"') -> str:
    return quote + name.replace(quote, 2 * quote) + quote


def _ask_sqlite(connection: Any, sql: str) -> list[Any]:
    """Past the user's factories, which would reshape the rows."""
    cursor, factory = connection.cursor(), connection.text_factory
    cursor.row_factory, connection.text_factory = None, str
    try:
        return cursor.execute(sql).fetchall()
    finally:
        connection.text_factory = factory


def open_sqlite(path: str, content: Any, foreign_keys: int, in_transaction: bool) -> Any:
    import sqlite3

    if path and not os.path.exists(path):
        raise FileNotFoundError(f"{path} is gone")
    connection = sqlite3.connect(path or ":memory:")
    if isinstance(content, str):
        connection.executescript(content)
    elif content:
        with closing(sqlite3.connect(":memory:")) as source:  # whose size has a limit
            source.deserialize(content)
            source.backup(connection)
    connection.execute(f"pragma foreign_keys = {foreign_keys}")
    if in_transaction:
        connection.execute("begin")
    return connection


def closed_sqlite() -> Any:
    connection = open_sqlite("", None, 0, False)
    connection.close()
    return connection


def _own_functions(connection: Any) -> set[Any]:
    with suppress(Exception):
        return set(
            _ask_sqlite(connection, "select name from pragma_function_list where not builtin")
        )
    return set()


def _reduce_sqlite(saver: Any, connection: Any) -> Any:
    sqlite3 = sys.modules["sqlite3"]
    try:
        (_, _, path), *others = _ask_sqlite(connection, "pragma database_list")
    except sqlite3.ProgrammingError as error:
        if "closed" in str(error):
            return closed_sqlite, ()
        raise
    path = path if os.path.isabs(path) else ""
    with closing(sqlite3.connect(":memory:")) as fresh:
        if _own_functions(connection) - _own_functions(fresh):
            saver.note(connection, "the functions that were added to a SQLite connection are gone")
    if any(_ask_sqlite(connection, f"select 1 from {_quoted(o[1])}.sqlite_master") for o in others):
        saver.note(connection, "SQLite's temporary tables and attached databases are gone")
    if connection.in_transaction:
        fate = "is rolled back" if path else "can no longer be rolled back"
        saver.note(connection, f"a SQLite transaction that was not committed {fate}")

    if path or not _ask_sqlite(connection, "pragma page_count")[0][0]:
        content: Any = None
    elif hasattr(connection, "serialize"):  # since Python 3.11
        content = pickle.PickleBuffer(connection.serialize())
    else:
        content = "\n".join(connection.iterdump())
    ((foreign_keys,),) = _ask_sqlite(connection, "pragma foreign_keys")
    arguments = path, content, foreign_keys, connection.in_transaction and not path
    settings = {name: getattr(connection, name) for name in SQLITE_SETTINGS}
    return open_sqlite, arguments, settings, None, None, set_attributes


def open_cursor(connection: Any, had_rows: bool) -> Any:
    """Rows cannot be looked at without taking them, so it says that it has forgotten them."""
    import sqlite3

    class Cursor(sqlite3.Cursor):
        def __getattribute__(self, name: str) -> Any:
            if name.startswith("fetch") and had_rows and not self.description:
                raise sqlite3.OperationalError("The rows were not restored. Run the query again.")
            return super().__getattribute__(name)

        def __iter__(self) -> Any:
            return iter(self.fetchone, None)

        def __reduce__(self) -> Any:
            return open_cursor, (connection, True)

    try:
        return connection.cursor(Cursor) if had_rows else connection.cursor()
    except sqlite3.ProgrammingError:  # it is closed, and so is every cursor of it
        with closing(sqlite3.connect(":memory:")) as other:
            return other.cursor()


def fill_duckdb(connection: Any, content: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        with open(path := f"{folder}/image.db", "wb") as file:
            file.write(content)
        connection.execute(f"attach {_quoted(path, chr(39))} as image (read_only)")
        connection.execute("copy from database image to memory; detach image")
    return connection


def open_duckdb(path: str | None, read_only: bool, content: Any, is_default: bool) -> Any:
    import duckdb

    if path and not os.path.exists(path):
        raise FileNotFoundError(f"{path} is gone")
    connection = duckdb.connect(path or ":memory:", read_only=read_only)
    if is_default:
        duckdb.set_default_connection(connection)
    return fill_duckdb(connection, content) if content else connection


def closed_duckdb() -> Any:
    connection = open_duckdb(None, False, None, False)
    connection.close()
    return connection


def cursor_of(connection: Any) -> Any:
    return connection.cursor()


def _reduce_duckdb(saver: Any, connection: Any) -> Any:
    """Through a cursor, since a query on the connection itself would end the one that it holds."""
    duckdb = sys.modules["duckdb"]
    try:
        cursor = connection.cursor()
    except duckdb.ConnectionException:
        return closed_duckdb, ()
    with cursor:
        listing = "select database_name, path, readonly from duckdb_databases() where not internal"
        databases = {name: rest for name, *rest in cursor.sql(listing).fetchall()}
        ((name,),) = cursor.sql("select current_database()").fetchall()
        path, read_only = databases.pop(name)
        if databases:
            saver.note(connection, "the databases that were attached to DuckDB are not")
        content = None
        if not path:
            with tempfile.TemporaryDirectory() as folder:
                alias, copy = f"image_{uuid.uuid4().hex}", f"{folder}/image.db"
                cursor.execute(f"attach {_quoted(copy, chr(39))} as {alias}")
                try:
                    if twin := _twin(saver, connection, alias):
                        return cursor_of, (twin,)
                    cursor.execute(f"copy from database {_quoted(name)} to {alias}")
                finally:
                    cursor.execute(f"detach {alias}")
                with open(copy, "rb") as file:
                    content = pickle.PickleBuffer(file.read())
    is_default = connection is duckdb.default_connection()
    return open_duckdb, (path and os.path.abspath(path), read_only, content, is_default)


def _twin(saver: Any, connection: Any, alias: str) -> Any:
    """An earlier connection to the same database, which therefore sees what was just attached."""
    earlier = saver.shared.setdefault("duckdb", [])
    for other in earlier:
        with other.cursor() as cursor:
            if cursor.execute(
                "from duckdb_databases() where database_name = ?", [alias]
            ).fetchall():
                return other
    earlier.append(connection)
    return None


def _reduce_cursor(_: Any, cursor: Any) -> Any:
    return open_cursor, (cursor.connection, cursor.description is not None)


REDUCERS = {
    "sqlite3.Connection": _reduce_sqlite,
    "sqlite3.Cursor": _reduce_cursor,
    "duckdb.duckdb.DuckDBPyConnection": _reduce_duckdb,
    "_duckdb.DuckDBPyConnection": _reduce_duckdb,
}
