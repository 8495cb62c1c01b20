"""A cohort's manifest: a row for each study and a column for each argument of ``analyze``."""

import argparse
import difflib
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from LVCommon.errors import InputError
from LVCommon.files.command import NamedPaths, finite_number, positive_number
from LVCommon.files.tables import THOUSANDS, Table, read_table

COHORT_NAME = "cohort.csv"
_FOLDER_NAME = re.compile(r"\w([\w .+()-]{0,98}[\w)+-])?")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]) *(\..*)?", re.IGNORECASE)
_YES, _NO = ("yes", "true", "1"), ("no", "false", "0")
_MISSPELLING_SIMILARITY = 0.85


@dataclass(frozen=True)
class Study:
    """One row: its arguments for ``analyze`` and the paths among them, or else what is wrong with it."""

    name: str
    arguments: tuple[str | Path, ...] = ()
    problem: str = ""
    folder: Path = Path()
    """The manifest's, from which relative paths count."""

    @property
    def inputs(self) -> list[Path]:
        """The files and folders that the study reads."""
        return [argument for argument in self.arguments if isinstance(argument, Path)]


def read_manifest(path: Path, analyze: argparse.ArgumentParser) -> list[Study]:
    """Read the studies. Paths are relative to the manifest; several values in one cell are separated by ``;``."""
    actions = {_column(action): action for action in analyze._actions if action.dest not in ("help", "out")}
    table = read_table(path, ["study", *(column for column, action in actions.items() if action.required)])
    for column in set(table.columns) - actions.keys():
        # Ignoring "marker" for "markers" would quietly analyze something else.
        for meant in difflib.get_close_matches(column, actions, 1, _MISSPELLING_SIMILARITY):
            raise InputError(
                f"{path.name} has a column '{column}'. Name it '{meant}', or something unlike an argument."
            )
    names = table.text("study")
    for name, count in Counter(name.casefold() for name in names if name).items():
        if count > 1:
            raise InputError(f"{path.name} lists the study '{name}' {count} times. Give each its own name.")
    actions = {column: action for column, action in actions.items() if table.has(column)}
    # A row's problems go into the cohort's table, where no file is named.
    rows = (replace(table.of_rows([row]), name="Manifest") for row in range(len(names)))
    return [_study(name, row, actions, path.resolve().parent) for name, row in zip(names, rows, strict=True)]


def _column(action: argparse.Action) -> str:
    return action.option_strings[-1].lstrip("-").replace("-", "_") if action.option_strings else action.dest


def _study(name: str, row: Table, actions: dict[str, argparse.Action], folder: Path) -> Study:
    if not _FOLDER_NAME.fullmatch(name) or name.casefold() == COHORT_NAME:
        return Study(
            name, problem=f"Line {row.lines[0]}: the study's name cannot name a folder. Use letters and digits."
        )
    if _WINDOWS_DEVICE.fullmatch(name):
        return Study(name, problem=f"Line {row.lines[0]}: Windows keeps the study's name for a device. Choose another.")
    try:
        given = [column for column in actions if row.text(column)[0]]
        words = (word for column in given for word in _words(row, column, actions[column], folder))
        return Study(name, tuple(words), folder=folder)
    except InputError as error:
        return Study(name, problem=str(error))


def _words(row: Table, column: str, action: argparse.Action, folder: Path) -> list[str | Path]:
    cell, option = row.text(column)[0], action.option_strings[-1:]
    if "\0" in cell:
        raise InputError(f"Line {row.lines[0]}: column '{column}' holds a null character. Type the cell again.")
    if action.nargs == 0:
        if cell.lower() not in _YES + _NO:
            raise InputError(f"Line {row.lines[0]}: column '{column}' must be yes or no.")
        return [*option] if cell.lower() in _YES else []
    values = [value.strip() for value in cell.split(";") if value.strip()] if action.nargs else [cell]
    if action.type is Path or isinstance(action, NamedPaths):
        names = action.names if isinstance(action, NamedPaths) else ()
        return [*option, *(value if value.lower() in names else folder / value.replace("\\", "/") for value in values)]
    if action.nargs is None and action.type in (float, finite_number, positive_number):
        # A lone number has no neighbors to show what its mark means. Beside commas, a point is a decimal point.
        if THOUSANDS.fullmatch(cell) and ("," in cell or row.separator == ";"):
            raise row.thousands_error(0, column)
        values = [str(row.numbers(column)[0])]
    elif action.choices:
        values = [value.lower() for value in values]
    # Joined by "=", a value may begin with a dash.
    return [*option, *values] if action.nargs else ["=".join([*option, *values])]
