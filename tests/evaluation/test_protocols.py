import json
import shutil

import pytest

from heartlatch.errors import ConfigError
from heartlatch.evaluation.folds import Folds
from heartlatch.evaluation.protocols import Participant, protocols_in


def test_the_first_visit_enrols_and_a_copy_of_it_is_no_probe(tmp_path):
    for file in ("a/day 10/x.txt", "a/day 2/x.txt", "a/day 2/y.txt", "b/10.csv", "b/9.csv"):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(file)
    shutil.copy(tmp_path / "b/9.csv", tmp_path / "b/copy.csv")
    (protocol,) = protocols_in(tmp_path)

    def files(excerpts):
        return [str(excerpt.path.relative_to(tmp_path)) for excerpt in excerpts]

    assert [(files(*one.visits), files(one.probes), one.copies) for one in protocol.people] == [
        (["a/day 2/x.txt", "a/day 2/y.txt"], ["a/day 10/x.txt"], 0),
        (["b/9.csv"], ["b/10.csv"], 1),
    ]


def test_the_public_data_gives_every_protocol_without_its_traps(data):
    found = protocols_in(data)
    protocols = {each.key: {one.name: one for one in each.people if not one.turn} for each in found}
    assert list(protocols) == [
        "heartprint-one-visit",
        "heartprint-two-visits",
        "exercise",
        "ptbxl",
        "ecg-id",
        "paper",
    ]
    assert not protocols["heartprint-one-visit"]["119"].probes
    assert {len(person.visits) for person in found[1].people} == {2}
    for person in (*found[0].people, *found[1].people):
        enrolled = {excerpt.path.parts[-3][:9] for visit in person.visits for excerpt in visit}
        assert enrolled.isdisjoint(excerpt.path.parts[-3][:9] for excerpt in person.probes)
        assert len({excerpt.path.read_bytes() for excerpt in person.probes}) == len(person.probes)
    assert [each.trained_on for each in found] == [True, True, False, False, False, False]
    assert [excerpt.path.stem for excerpt in protocols["ecg-id"]["Person_01"].excerpts] == ["rec_1", "rec_2"]
    assert not {"202", "sele0122"} & set(protocols["paper"])
    assert [protocol.key for protocol in protocols_in(data / "ecg-id")] == ["ecg-id"]


def test_each_person_is_measured_once_and_only_by_a_model_that_never_saw_them(tmp_path):
    index = {
        "0.npz": {"set": list("ab"), "other": list("cz")},
        "1.npz": {"set": list("bcd")},
        "2.npz": {"set": list("ae")},
    }
    (tmp_path / "folds.json").write_text(json.dumps(index))
    shares = Folds.load(tmp_path).assign([Participant(name, "set", [], []) for name in "abcdez"])
    names = {model.name: "".join(person.name for person in people) for model, people in shares.items()}
    assert names == {"1.npz": "bcd", "2.npz": "ae"}


@pytest.mark.parametrize("index", [None, "{", '{"0.npz": ["a"]}'])
def test_a_missing_or_broken_index_of_folds_is_named(tmp_path, index):
    if index:
        (tmp_path / "folds.json").write_text(index)
    with pytest.raises(ConfigError, match=r"folds\.json"):
        Folds.load(tmp_path)
