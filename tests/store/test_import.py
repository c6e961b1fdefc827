import pytest

from heartlatch.store import Store
from rig.programs import FRONT, cli, lines


@pytest.fixture
def run(state):
    """Imports a list into the store that has alice (badge 1001, staff) and bob (badge 1002)."""
    (state.parent / "heartlatch.toml").write_text('state = "state"' + FRONT.replace("everyone", "staff"))

    def imported(text, *options):
        (state.parent / "list.csv").write_text(text)
        return cli("people", "import", "list.csv", *options, cwd=state.parent)

    return imported


def people(state, *keys):
    with Store.open(state) as store:
        return {one.person.name: [one.payload()[key] for key in keys] for one in store.people.search()}


def test_a_preview_changes_nothing_and_a_second_import_finds_nothing_to_do(run, state):
    text = "name,employee number,badge,groups\nalice,1,1001,staff\nbob,2,1002,STAFF\nZoë,3,0077,stafff\n"
    preview = run(text, "--dry-run", "--json")
    assert [(one["action"], one["row"]) for one in lines(preview)] == [
        ("change", 2),
        ("change", 3),
        ("add", 4),
    ]
    assert (
        "No door lists the group 'stafff', and nobody else is in it. Did you mean 'staff'?" in preview.stderr
    )
    assert len(people(state)) == 2
    assert "1 added, 2 changed" in run(text).stderr
    assert people(state, "badge", "groups")["bob"] == ["1002", ["staff"]]
    assert "0 added, 0 changed, 0 suspended, 3 unchanged" in run(text).stderr
    assert [one["badge"] for one in lines(cli("people", "list", "ZOE", "--json", "--state", state))] == [
        "0077"
    ]
    assert cli("audit", "verify", "--state", state).returncode == 0


def test_taking_access_away_must_be_confirmed_and_two_people_can_swap_badges(run, state):
    text = "name,badge\nalice,1002\nbob,1001\n"
    assert "takes access away from alice, bob" in run(text).stderr
    assert people(state, "badge")["alice"] == ["1001"]
    assert run(text, "--yes").returncode == 0
    assert people(state, "badge") == {"alice": ["1002"], "bob": ["1001"]}
    assert len(people(state, "enrolments")["alice"][0]) == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("dan,,1002", "cell C3: That badge belongs to bob"),
        ("dan,,7", "cell C3: That badge belongs to cy"),
        ("dan,05,", "cell B3: That employee number belongs to cy"),
        ("CY,6,", "cell A3: Someone is already called cy"),
        ("staff,,", "cell A3: 'staff' would name both"),
    ],
)
def test_one_bad_row_stops_the_whole_import(run, state, rows, message):
    done = run(f"name,employee number,badge\ncy,5,7\n{rows}\n", "--yes")
    assert (done.returncode, message in done.stderr, len(people(state))) == (2, True, 2), done.stderr


def test_the_missing_are_suspended_only_when_asked_and_most_of_them_only_by_their_count(run, state):
    assert "lacks 1 people, such as bob" in run("name\nalice\n").stderr
    assert "--expect-missing 2" in run("name\ncy\n", "--suspend-missing", "--yes").stderr
    assert "and not 3" in run("name\ncy\n", "--suspend-missing", "--expect-missing", 3, "--yes").stderr
    assert people(state, "suspended") == {"alice": [False], "bob": [False]}
    assert run("name\nalice\n", "--suspend-missing", "--yes").returncode == 0
    assert "stays suspended" in run("name\nalice\nbob\n").stderr
    assert run("name\ncy\n", "--suspend-missing", "--expect-missing", 1, "--yes").returncode == 0
    assert people(state, "suspended") == {"alice": [True], "bob": [True], "cy": [False]}


def test_a_restore_undoes_nothing_that_an_import_took_away(run, state):
    cli("backup", state.parent / "backup.db", "--state", state)
    run("name,groups,valid until\nalice,,\nbob,,2027-03-01 17:30\n", "--yes")
    assert list(
        lines(cli("restore", state.parent / "backup.db", "--json", "--state", state))[0]["kept_out"]
    ) == ["alice", "bob"]
    assert people(state, "groups", "valid_until") == {"alice": [[], None], "bob": [[], "2027-03-01T17:30"]}


def test_a_lost_badge_stays_lost_through_a_restore_an_erasure_and_a_stale_list(run, state):
    cli("backup", state.parent / "backup.db", "--state", state)
    for command in ("add", "lost"):
        cli("people", "badge", command, "bob", "2002", "--state", state)
    cli("restore", state.parent / "backup.db", "--state", state)
    assert people(state, "lost_badges")["bob"] == [["2002"]]
    cli("people", "erase", "bob", "--state", state)
    assert "was erased or renamed" in run("name,badge\nbob,2002\n", "--yes").stderr
    assert people(state, "badges")["bob"] == [[]]
