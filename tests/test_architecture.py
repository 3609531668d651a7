"""The rules of docs/architecture.md that neither mypy nor lint-imports can check."""

import ast
import re
import sqlite3
from contextlib import closing
from functools import cache
from graphlib import TopologicalSorter

import grimp
import pytest

from engine.storage.migrate import steps
from tests.support.command_line import ROOT

PACKAGES, FRONT_ENDS = ("bot", "commands", "engine", "config"), ("bot", "commands")
SQL = re.compile(r"\b(?:SELECT|PRAGMA|WHERE|INSERT (?:OR \w+ )?INTO|DELETE FROM|UPDATE \S+\s+SET)\s")
WRITE = re.compile(r"\b(?:(?:INSERT(?: OR \w+)?|REPLACE) INTO|(?<!DO )UPDATE(?: OR \w+)?|DELETE FROM)\s+(\w+|\{)")
# What a front end may do with the record besides calling a service. None of these returns a memory to show.
MAY_USE_RECORD = {
    "commands": {"mark_seen", "end_of_thread", "waiting"},
    "bot": {"react", "unreact", "withdraw_reaction", "unread", "was_seen", "copies_of"}
    | {"latest_messages", "latest_platform_ids"},
}
HOLD_MEMORY = ("memory", "retrieval", "documents", "reflection", "training", "tools", "context", "chat.messages")
MAY_WRITE_ANY = {"engine/storage/backup.py", "engine/importers/staging.py"}  # they write other databases


@cache
def sources(*packages):
    paths = sorted(path for package in packages for path in (ROOT / package).rglob("*.py"))
    return {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text("utf-8")) for path in paths}


def strings(tree):
    """Each string in the code, with "{" for whatever an f-string puts in."""
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "{" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def sql_in(tree):
    return [text for text in strings(tree) if SQL.search(text)]


def tables_written(tree):
    return {table for text in strings(tree) for table in WRITE.findall(text)}


def unscoped_reads(tree):
    names = (getattr(node, field, None) for node in ast.walk(tree) for field in ("id", "attr", "name"))
    return [name for name in names if isinstance(name, str) and name.endswith("_unscoped")]


def memory_readers():
    """The full names of the engine's functions that can read what people have said: they take the record or a scope."""
    found = {f"engine.services.{name}" for name in ("base.viewer_scope", "memories.add_note", "quotes.quotes")}
    for path, tree in sources("engine").items():
        if (module := path.removesuffix(".py").replace("/", ".")).removeprefix("engine.").startswith(HOLD_MEMORY):
            for function in (node for node in tree.body if isinstance(node, ast.AsyncFunctionDef)):
                if {"db", "tx", "scope"} & {argument.arg for argument in function.args.args}:
                    found.add(f"{module}.{function.name}")
    return found


def direct_reads(tree, readers):
    """The readers that the code imports or reaches through their module, and any use of the retrieval object."""
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    full = {alias.asname or alias.name: f"{node.module}.{alias.name}" for node in imports for alias in node.names}
    dotted = [ast.unparse(node).partition(".") for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    used = {*full.values(), *(f"{full.get(first, first)}.{rest}" for first, _, rest in dotted)}
    return {name.rpartition(".")[2] for name in used if name in readers or name.endswith(".memory.recall")}


def owners():
    """By table, from the rows of the data model's page. A table that only triggers write has none."""
    rows = re.findall(
        r"(?m)^\| (`\w+`(?:, `\w+`)*) \|.*\| (?:`(\S+\.py)`|triggers) \|$",
        (ROOT / "docs/data-model.md").read_text("utf-8"),
    )
    return {table: owner and f"engine/{owner}" for tables, owner in rows for table in re.findall(r"\w+", tables)}


def test_front_ends_hold_no_sql():
    assert {path: found for path, tree in sources(*FRONT_ENDS).items() if (found := sql_in(tree))} == {}


def test_front_ends_call_no_unscoped_read():
    assert {path: found for path, tree in sources(*FRONT_ENDS).items() if (found := unscoped_reads(tree))} == {}


@pytest.mark.parametrize("package", FRONT_ENDS)
def test_front_ends_read_memory_only_through_services(package):
    readers, allowed = memory_readers(), MAY_USE_RECORD[package]
    found = {path: direct_reads(tree, readers) - allowed for path, tree in sources(package).items()}
    found.pop("bot/wiring.py", None)
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "code",
    [
        "from engine.chat.messages import get_message",
        "from engine.memory.memories import fetch as get",
        "from engine.memory import memories\nmemories.fetch(db, scope, ids)",
        "from engine.services.base import viewer_scope",
        "context.engine.memory.recall.everything(scope, query, 5)",
    ],
)
def test_a_direct_read_is_found(code):
    assert direct_reads(ast.parse(code), memory_readers())


def test_each_table_is_written_by_its_owner_alone():
    known, trees = owners(), sources(*PACKAGES)
    writes = {(table, path) for path, tree in trees.items() for table in tables_written(tree)}
    assert {(table, path) for table, path in writes if path != known.get(table) and path not in MAY_WRITE_ANY} == set()
    assert {(table, path) for table, path in known.items() if path} <= writes


def test_the_data_model_lists_every_table():
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript("\n".join(steps()))
        rows = db.execute("SELECT name FROM pragma_table_list WHERE type IN ('table', 'virtual')").fetchall()
    assert {name for (name,) in rows if not name.startswith("sqlite_")} == owners().keys()


@pytest.mark.parametrize(
    ("check", "code", "found"),
    [
        (sql_in, 'db.value(f"SELECT {column} FROM memories")', True),
        (sql_in, '"Select an agent, or update one."', False),
        (tables_written, 'tx.run("""INSERT OR IGNORE INTO\n    people VALUES (?)""")', {"people"}),
        (tables_written, 'tx.run(f"DELETE FROM {table}")', {"{"}),
        (unscoped_reads, "from engine.memory.memories import fetch_unscoped as fetch", True),
        (unscoped_reads, "memories.fetch_unscoped(db)", True),
    ],
)
def test_the_checks_find_what_they_are_for(check, code, found):
    result = check(ast.parse(code))
    assert (bool(result) if isinstance(found, bool) else result) == found


def test_no_module_imports_itself_in_a_cycle():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    order = TopologicalSorter({module: graph.find_modules_directly_imported_by(module) for module in graph.modules})
    assert len(list(order.static_order())) == len(graph.modules)


def test_the_tests_mirror_the_source():
    folders = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests").rglob("test_*.py")}
    assert {str(folder) for folder in folders if not (ROOT / folder).is_dir()} == {"released"}
