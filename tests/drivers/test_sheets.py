import io
from datetime import date, datetime, time

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartlatch.drivers.sheets import read_people
from heartlatch.errors import ConfigError

HEADER = "name,employee number,badge,groups,valid from,valid until"
CLEAN = f'{HEADER}\n"Roth, Zoë",007,0042,"staff, lab",2027-03-01,2027-12-31\nBob,8,,,,\n'
ZOE = ["Roth, Zoë", "007", ["0042"], ["staff", "lab"], date(2027, 3, 1), date(2027, 12, 31)]
FIELDS = ("name", "employee_number", "badges", "groups", "valid_from", "valid_until")
PEOPLE = [dict(zip(FIELDS, one, strict=True)) for one in (ZOE, ["Bob", "8", [], [], None, None])]


def read(text, order=None):
    return [row.fields for row in read_people(text if isinstance(text, bytes) else text.encode(), order)[0]]


def workbook(*rows, formats=(), merged=(), hidden=()):
    book = openpyxl.Workbook()
    book.active.append(["Please ask HR before you change this."])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    for cell, number_format in formats:
        sheet[cell].number_format = number_format
    for cells in merged:
        sheet.merge_cells(cells)
    for row in hidden:
        sheet.row_dimensions[row].hidden = True
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        f"Staff, week 9\n\n{CLEAN}\n,,,,,\n".replace(
            HEADER, "Name, Emp. No. ,BADGE,Groups,Valid From (y-m-d),End date"
        ),
        (
            "sep=;\nListe;;\nbadge;name;groups;employee no.;valid until;valid from;room\n"
            "0042;Roth, Zoë;staff, lab;007;31.12.2027;1.3.27;4\n;;;\nn/a;Bob;-;8;;\n;Summe;;2"
        ),
        CLEAN.replace("2027-03-01", "01/03/2027").replace("2027-12-31", "31/12/2027 00:00"),
        CLEAN.replace("2027-03-01", "3/1/2027").replace("2027-12-31", "12/31/2027 12:00:00 AM"),
        CLEAN.replace("2027-03-01", "01-Mar-27").replace("2027-12-31", '"December 31, 2027"'),
        workbook(
            ["Staff"],
            HEADER.split(","),
            ["Roth, Zoë", 7, 42.0, "staff\nlab", datetime.fromisoformat("2027-03-01"), date(2027, 12, 31)],
            [],
            ["Bob", 8],
            formats=[("B3", "000"), ("C3", "0000")],
        ),
    ],
    ids=["clean", "windows", "title", "german", "british", "american", "month names", "xlsx"],
)
def test_a_sheet_as_people_save_it_reads_like_a_clean_one(text):
    assert read(text) == PEOPLE


def test_a_merged_cell_counts_for_each_of_its_rows_and_a_short_row_clears_nothing():
    rows = ["Staff"], ["name", "valid until"], ["Ann", date(2027, 3, 1)], ["Bob"]
    assert [one["valid_until"] for one in read(workbook(*rows, merged=["A1:B1", "B3:B4"]))] == [
        date(2027, 3, 1)
    ] * 2
    assert read("name,valid until\nAnn\nname,valid until") == [{"name": "Ann"}]


def test_hidden_rows_are_read_with_a_warning_if_they_have_people():
    rows = ["Staff"], ["name"], ["Ann"], ["Bob"], [], ["Cy"]
    people, (warning,) = read_people(workbook(*rows, hidden=[1, 4, 5, 6]))
    assert (len(people), "hidden" in warning, ": 4, 6." in warning) == (3, True, True)
    assert read_people(workbook(*rows, hidden=[1, 5]))[1] == []


def test_a_time_is_kept_to_the_minute_and_the_order_of_a_date_can_be_stated():
    assert read("name,valid until\nVera,03/04/2027 5:30 pm", "day-first") == [
        {"name": "Vera", "valid_until": datetime.fromisoformat("2027-04-03T17:30")}
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "name,valid until\nAnn,03/04/2027",
            "cell B2: 03/04/2027 is ambiguous: 3 April 2027 or 4 March 2027",
        ),
        ("name,valid until\nAnn,03/04/2027\nBob,25/12/2027\nCy,12/25/2027", "cell B2: .* ambiguous"),
        ("name,valid until\nAnn,31.02.2027", "cell B2: .* not a date"),
        ("name,valid until\nAnn,46450", "cell B2: .* not a date"),
        ("x\n\nname;badge\nAnn;1,2E+11", "cell B4: the spreadsheet has rounded it"),
        ("name,badge\nAnn,1.2E+11", "cell B2: the spreadsheet has rounded it"),
        ("name;badge\nAnn;1,001", "cell B2: .* quantity"),
        ("name,groups\nAnn,#N/A", "cell B2: .* error"),
        ("name,badge\n,7", "cell A2: the name is missing"),
        ("name,badge,Badge No\nAnn,1,2", "B and C mean the same"),
        ("name,badge\nRoth, Ann,7", "row 2: it has more cells"),
        ("first,last\nAnn,Roth", "No row has the header"),
        ("name,badge\n", "no people"),
        ("name,Validity\nAnn,2027-03-01", "Call the column 'Validity'"),
        (workbook(["name", "valid until"], ["Ann", "=TODAY()+9"]), "cell B2: its formula"),
        ('name,badge\n"Ann,7\nBob,8', "quotation mark"),
        ("name\nZoë".encode("cp1252"), "Line 2 is not UTF-8"),
        (b"PK\x03\x04junk", "not a workbook"),
        (workbook(["name", "badge"], ["Ann", 1234567890123456789]), "cell B2: .* rounded"),
        (workbook(["name", "badge"], ["Ann", time(12, 34)]), "cell B2: the spreadsheet has taken it"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_what_could_be_misread_is_refused_by_its_cell(text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


@given(st.text('name,;"\n\r\t 01/-.:E+\x00é', max_size=40))
def test_any_text_is_read_or_refused(text):
    try:
        assert all(person["name"] for person in read(f"{HEADER}\n{text}"))
    except ConfigError as error:
        assert str(error)  # noqa: PT017
