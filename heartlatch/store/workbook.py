"""An Excel workbook that is sent while it is written. openpyxl would first write all of it to disk, names included."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from html import escape
from zipfile import ZIP_DEFLATED, ZipFile

from heartlatch.access.names import printable

SHEET_ROWS = 2**20 - 1  # Excel's limit, less the heading
_CELL_CHARACTERS = 32_767  # Excel's limit
_DAY_ZERO = datetime.fromisoformat("1899-12-30")
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN, _RELATION = f"{_SCHEMAS}/spreadsheetml/2006/main", f"{_SCHEMAS}/officeDocument/2006/relationships"
_TIME, _HEADING = 1, 2  # places among the `cellXfs` below
_STYLES = (
    f'<styleSheet xmlns="{_MAIN}">'
    '<numFmts><numFmt numFmtId="164" formatCode="yyyy\\-mm\\-dd\\ hh:mm:ss"/></numFmts>'
    '<fonts><font><sz val="11"/><name val="Calibri"/></font>'
    '<font><b/><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>'
    "<borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs>"
    '<cellXfs><xf/><xf numFmtId="164" applyNumberFormat="1"/><xf fontId="1" applyFont="1"/></cellXfs>'
    '<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
)

type Row = Sequence[str | datetime]


class _Pipe(io.RawIOBase):
    """Keeps what is written until it is taken."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, piece: bytes, /) -> int:  # type: ignore[override]
        self._pieces.append(piece)
        return len(piece)

    def take(self) -> bytes:
        taken, self._pieces = b"".join(self._pieces), []
        return taken


def workbook(widths: Mapping[str, int], pages: Iterable[Sequence[Row]]) -> Iterator[bytes]:
    """The file, with a piece for each page of rows. `widths` has each column's heading and its width in characters.

    Text is always text, so no cell is a formula. A sheet that is full is followed by another.
    """
    pipe, remaining, sheets = _Pipe(), filter(None, pages), 0
    with ZipFile(pipe, "w", ZIP_DEFLATED) as archive:
        page = next(remaining, None)
        while page or not sheets:
            sheets, rows = sheets + 1, 0
            with archive.open(f"xl/worksheets/sheet{sheets}.xml", "w") as sheet:
                sheet.write(_sheet_start(widths).encode())
                while page and rows + len(page) <= SHEET_ROWS:
                    sheet.write("".join(map(_row, page)).encode())
                    yield pipe.take()
                    rows, page = rows + len(page), next(remaining, None)
                sheet.write(b"</sheetData></worksheet>")
        for name, text in _other_parts(range(1, sheets + 1)).items():
            archive.writestr(name, text)
    yield pipe.take()


def _sheet_start(widths: Mapping[str, int]) -> str:
    columns = "".join(
        f'<col min="{place}" max="{place}" width="{width}" customWidth="1"/>'
        for place, width in enumerate(widths.values(), 1)
    )
    return (
        f'<worksheet xmlns="{_MAIN}"><sheetViews><sheetView workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
        f"<cols>{columns}</cols><sheetData>{_row([*widths], _HEADING)}"
    )


def _row(cells: Row, style: int = 0) -> str:
    return f"<row>{''.join(_cell(value, style) for value in cells)}</row>"


def _cell(value: str | datetime, style: int) -> str:
    if isinstance(value, datetime):
        return f'<c s="{_TIME}"><v>{(value - _DAY_ZERO) / timedelta(days=1)}</v></c>'
    text = escape(printable(value)[:_CELL_CHARACTERS], quote=False)
    return f'<c s="{style}" t="inlineStr"><is><t>{text}</t></is></c>' if text else "<c/>"


def _other_parts(sheets: range) -> dict[str, str]:
    """The parts that list the sheets. They come last, since only then is their number known."""
    parts = [*(("worksheet", f"worksheets/sheet{number}.xml") for number in sheets), ("styles", "styles.xml")]
    types = "".join(
        f'<Override PartName="/xl/{file}" '
        f'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.{kind}+xml"/>'
        for kind, file in [("sheet.main", "workbook.xml"), *parts]
    )
    listed = "".join(
        f'<sheet name="Sheet{number}" sheetId="{number}" r:id="r{number}"/>' for number in sheets
    )
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f"{types}</Types>",
        "_rels/.rels": _relations([("officeDocument", "xl/workbook.xml")]),
        "xl/_rels/workbook.xml.rels": _relations(parts),
        "xl/workbook.xml": f'<workbook xmlns="{_MAIN}" xmlns:r="{_RELATION}">'
        f"<bookViews><workbookView/></bookViews><sheets>{listed}</sheets></workbook>",
        "xl/styles.xml": _STYLES,
    }


def _relations(parts: Iterable[tuple[str, str]]) -> str:
    listed = "".join(
        f'<Relationship Id="r{number}" Type="{_RELATION}/{kind}" Target="{file}"/>'
        for number, (kind, file) in enumerate(parts, 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{listed}</Relationships>'
