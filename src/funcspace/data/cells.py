"""Reading the cells of a column as numbers, booleans, dates or categories."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Collection

import numpy as np

from funcspace.data import dates
from funcspace.data.guess import kinds
from funcspace.data.missing import MISSING, text_gaps, typed_gaps
from funcspace.data.numbers import is_number, number, numbers
from funcspace.data.options import Notation
from funcspace.data.table import Table, Text, as_text, folded, listed, tidy
from funcspace.errors import shown

_BITS = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}
_WAYS_OUT = "Correct it, or use --missing WORD, --skip ROW, --categorical or --ignore."


@dataclasses.dataclass(frozen=True)
class Format:
    """How a column is read.

    Attributes:
        kind: None until the cells have shown it.
        notation: The decimal mark of numbers or the format of dates, if the cells showed one.
        literal: Whether categories stand as they are written, even "NA", or "Yes" beside "yes".
    """

    kind: kinds.Kind | None = None
    notation: str | None = None
    literal: bool = False


@dataclasses.dataclass
class Cells:
    """A column as read: numbers (dates in days) with NaN for missing, or words with "" for it."""

    format: Format
    values: np.ndarray


@dataclasses.dataclass
class Reader:
    """Reads a table's columns. What cannot be read joins the table's problems."""

    table: Table
    given: Notation

    def gaps(self, k: int, form: Format, levels: Collection[str] = ()) -> np.ndarray:
        """Return the rows in which a column is missing. `levels` are its known categories."""
        column = self.table.columns[k]
        if isinstance(column, Text):
            literal = form.literal or column.categorical
            return text_gaps(column.stripped(), self.given.missing, levels, literal=literal)
        absent = typed_gaps(column, self.given.missing)
        return absent if absent.ndim == 1 else np.asarray(absent.any(axis=1))

    def read(self, k: int, form: Format, levels: Collection[str] = ()) -> Cells:
        """Read a column in a format, and settle what the format leaves open."""
        column = self.table.columns[k]
        if not isinstance(column, Text):
            typed = self._typed(k, column)
            if form.kind in (None, typed.format.kind) or column.ndim > 1:
                return typed
            absent = self.gaps(k, form)
            column = Text([as_text(None if absent[i] else cell) for i, cell in enumerate(column)])
        if column.categorical and form.kind is None:
            form = Format("category", literal=True)
        cells = column.stripped()
        present = ~text_gaps(cells, self.given.missing, levels, literal=form.literal)
        if not present.all():
            cells = list(itertools.compress(cells, present.tolist()))
        kind = form.kind or kinds.kind(cells, self.given.date_format)
        readers = {"number": self._numbers, "boolean": self._booleans, "date": self._dates}
        found = readers.get(kind, self._words)(k, cells, np.flatnonzero(present), form)
        values = np.full(len(present), "" if kind == "category" else np.nan, found.values.dtype)
        values[present] = found.values
        return Cells(found.format, values)

    def _typed(self, k: int, values: np.ndarray) -> Cells:
        if values.dtype.kind == "M":
            return Cells(Format("date"), dates.typed_days(values))
        kind: kinds.Kind = "boolean" if values.dtype == bool else "number"
        if self.given.missing:
            values = np.where(typed_gaps(values, self.given.missing), np.nan, values)
        if values.dtype.kind == "f" and np.isinf(values).any():
            rows = np.unique(np.nonzero(np.isinf(values))[0])
            self.table.complain(rows, k, "the value is infinite. Correct it, or use --missing inf.")
        return Cells(Format(kind), values)

    # Each of these takes the cells that are present, and the row of each.

    def _numbers(self, k: int, cells: list[str], rows: np.ndarray, form: Format) -> Cells:
        column = self.table.columns[k]
        mark = form.notation or self.given.decimal
        if isinstance(column, Text) and not column.holds(".,"):
            mark = mark or self._usual_mark
        else:
            mark = self._mark(k, cells, rows, mark)
        values = numbers(cells, mark or ".")
        faulty = np.flatnonzero(np.isnan(values))
        reason = "is not a finite number"
        if any(is_number(cells[i]) for i in faulty[: kinds.FEW]):
            reason += f" with the decimal mark {mark!r}: write all in one way"
        self._refuse(k, cells, rows, faulty, reason)
        return Cells(Format("number", mark), values)

    def _mark(self, k: int, cells: list[str], rows: np.ndarray, known: str | None) -> str | None:
        """Return a column's decimal mark. A known one holds, unless it can read no marked cell."""
        evident = kinds.evident_mark(cells)
        if known and evident in (None, known):
            return known
        if evident and not known:
            return evident
        marked = [cell for cell in cells if "." in cell or "," in cell]
        if known:
            return evident if np.isnan(numbers(marked, known)).all() else known
        if self._usual_mark or not marked:
            return self._usual_mark
        # Where other columns disagree, no point is safe either.
        unsafe = set(marked) if len(self._marks) > 1 else set()
        unsafe |= {cell for cell in marked if kinds.is_doubtful(cell, len(marked) < len(cells))}
        if doubts := [i for i, cell in enumerate(cells) if cell in unsafe and is_number(cell)]:
            cell = cells[doubts[0]]
            problem = (
                f"{shown(cell)} may mean {number(cell, '.'):.10g} or {number(cell, ','):.10g}. "
                "Name the decimal mark with --decimal '.' or --decimal ','."
            )
            self.table.complain(rows[doubts], k, problem)
        return "."

    @functools.cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the table's columns of numbers show."""
        columns = (own for own in self.table.columns if isinstance(own, Text) and own.holds(".,"))
        heads = (
            [cell for cell in own.head(kinds.SAMPLE) if cell not in MISSING] for own in columns
        )
        marks = (kinds.evident_mark(own) for own in heads if kinds.kind(own, None) == "number")
        return set(filter(None, marks))

    @property
    def _usual_mark(self) -> str | None:
        return min(self._marks) if len(self._marks) == 1 else None

    def _booleans(self, k: int, cells: list[str], rows: np.ndarray, form: Format) -> Cells:
        bits = {cell: _BITS.get(folded(cell), np.nan) for cell in set(cells)}
        values = np.fromiter(map(bits.__getitem__, cells), float, len(cells))
        self._refuse(k, cells, rows, np.flatnonzero(np.isnan(values)), "is not true or false")
        return Cells(Format("boolean"), values)

    def _dates(self, k: int, cells: list[str], rows: np.ndarray, form: Format) -> Cells:
        """Read dates in the known format or, if that fails, in the one that they show."""
        notation = form.notation or self.given.date_format or dates.ISO
        values = dates.days(cells, notation)
        unread = np.isnan(values).all() if form.notation else np.isnan(values).any()
        if unread and (rivals := kinds.date_formats(cells)):
            notation = rivals[0]
            values = dates.days(cells, notation)
            other = dates.days(cells, rivals[-1]) if len(rivals) > 1 else values
            if len(differ := np.flatnonzero(np.abs(values - other) > 0)):
                choices = " or ".join(f"--date-format '{own}'" for own in rivals)
                problem = f"{shown(cells[differ[0]])} may be two dates. Give {choices}."
                self.table.complain(rows[differ], k, problem)
        faulty = np.flatnonzero(np.isnan(values))
        self._refuse(k, cells, rows, faulty, f"is not a date in the format {notation}")
        return Cells(Format("date", notation), values)

    def _words(self, k: int, cells: list[str], rows: np.ndarray, form: Format) -> Cells:
        tidied = {cell: tidy(cell) for cell in set(cells)}
        if form.kind is None and kinds.has_unit(tidied):
            self._refuse(k, cells, rows, np.arange(len(cells)), "is a number with a unit")
        words = np.fromiter(map(tidied.__getitem__, cells), object, len(cells))
        return Cells(Format("category", literal=form.literal), words)

    def _refuse(
        self, k: int, cells: list[str], rows: np.ndarray, faulty: np.ndarray, reason: str
    ) -> None:
        if len(faulty):
            first, *rest = dict.fromkeys(cells[i] for i in faulty)
            alike = f" So it is with {listed(map(shown, rest), 3)}." if rest else ""
            units = " If it is a row of units, skip it." if rows[faulty].tolist() == [0] else ""
            problem = f"{shown(first)} {reason}.{alike} {_WAYS_OUT}{units}"
            self.table.complain(rows[faulty], k, problem)

    def one_spelling(self, k: int, words: np.ndarray) -> np.ndarray:
        """Take "yes" for "Yes", but refuse short codes such as "Aa" and "aa", which may differ."""
        usual: dict[str, str] = {}
        merged = {}
        for word, _ in collections.Counter(words[words != ""].tolist()).most_common():
            other = usual.setdefault(folded(word), word)
            if other != word and len(word) < 3 and word.isalpha() and word.lower() != "no":
                problem = (
                    f"{word!r} and {other!r} differ only in case or form. Spell them alike or, "
                    "if they do differ, use --categorical."
                )
                self.table.complain(np.flatnonzero(words == word), k, problem)
            elif other != word:
                merged[word] = other
        if not merged:
            return words
        pairs = listed((f"{word!r} as {other!r}" for word, other in merged.items()), 5)
        self.table.notes.append(f"In {self.table.names[k]!r}, read {pairs}.")
        return np.array([merged.get(word, word) for word in words], dtype=object)
