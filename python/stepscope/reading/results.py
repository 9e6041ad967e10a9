"""What an analysis returns."""

import html
import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

if TYPE_CHECKING:
    import pandas
    import pyarrow

Row = dict[str, Any]

_ROWS_SHOWN = 30
_PANDAS_TYPES = {"text": "string", "flag": "boolean", "integer": "Int64"}
_ARROW_TYPES = {"text": "string", "flag": "bool", "integer": "int64"}


def _need(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(f"this needs {module}; run `pip install 'stepscope[{extra}]'`") from None


def _shown(value: object) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class Caveat:
    code: str
    message: str
    count: int


class Table(Sequence[Row]):
    """Rows as dictionaries. Unknown is None."""

    def __init__(self, name: str, rows: list[Row], units: dict[str, str]) -> None:
        self.name = name
        self.rows = rows
        self.units = units

    @property
    def columns(self) -> list[str]:
        return list(self.units)

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        return self.rows[index]

    def _values(self, column: str) -> list[Any]:
        values = [row[column] for row in self.rows]
        if self.units[column] in _ARROW_TYPES:
            return values
        return [None if value is None else float(value) for value in values]

    def to_pandas(self) -> "pandas.DataFrame":
        """A column has the same type whatever its rows are. Unknown is NA, or NaN for numbers."""
        pd = _need("pandas", "pandas")
        return pd.DataFrame(
            {
                column: pd.Series(self._values(column), dtype=_PANDAS_TYPES.get(unit, "float64"))
                for column, unit in self.units.items()
            }
        )

    def to_arrow(self) -> "pyarrow.Table":
        pa = _need("pyarrow", "parquet")
        return pa.table(
            {
                column: pa.array(self._values(column), _ARROW_TYPES.get(unit, "float64"))
                for column, unit in self.units.items()
            }
        )

    def _left_out(self) -> str:
        return f"… and {len(self) - _ROWS_SHOWN} more rows" if len(self) > _ROWS_SHOWN else ""

    def _cells(self) -> list[list[str]]:
        rows = ([_shown(row[column]) for column in self.units] for row in self[:_ROWS_SHOWN])
        return [self.columns, *rows]

    def __repr__(self) -> str:
        cells = [[repr(cell)[1:-1][:40] for cell in row] for row in self._cells()]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return "\n".join([*lines, self._left_out()]).rstrip()

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        heading, *rows = self._cells()
        return (
            f"<table><caption>{html.escape(self.name)}</caption>"
            f"<thead>{line('th', heading)}</thead>"
            f"<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>{self._left_out()}"
        )


class Result(Table):
    """An analysis's main table. The others are in `tables`, and are attributes too."""

    def __init__(self, tables: list[Table], caveats: list[Caveat], gate_failed: bool) -> None:
        super().__init__(tables[0].name, tables[0].rows, tables[0].units)
        self.tables = {table.name: table for table in tables}
        self.caveats = caveats
        self.gate_failed = gate_failed

    def __getattr__(self, name: str) -> Table:
        tables: dict[str, Table] = vars(self).get("tables", {})
        if name not in tables:
            raise AttributeError(f"no table {name!r}; there are: {', '.join(tables)}")
        return tables[name]

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    @overload
    def __getitem__(self, index: str) -> Table: ...
    def __getitem__(self, index: int | slice | str) -> Row | list[Row] | Table:
        return self.tables[index] if isinstance(index, str) else self.rows[index]

    def to_pandas(self, table: str | None = None) -> "pandas.DataFrame":
        return self.tables[table or self.name].to_pandas()

    def to_arrow(self, table: str | None = None) -> "pyarrow.Table":
        return self.tables[table or self.name].to_arrow()

    def _shown_tables(self) -> list[Table]:
        # A summary is one row, and says little without what it sums up.
        names = [self.name, "findings"] if self.name == "summary" else [self.name]
        return [self.tables[name] for name in names if name in self.tables]

    def _notes(self) -> list[str]:
        return [f"Note ({caveat.code}): {caveat.message}" for caveat in self.caveats]

    def __repr__(self) -> str:
        notes = [repr(note)[1:-1] for note in self._notes()]
        return "\n\n".join([*map(repr, self._shown_tables()), *notes])

    def _repr_html_(self) -> str:
        tables = "".join(table._repr_html_() for table in self._shown_tables())
        return tables + "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())
