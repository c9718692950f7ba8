"""A list of class names gives the classes that were meant, or says what is ambiguous."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewshot.data.name_lists import parse_names, read_names
from fewshot.data.names import clean_label
from fewshot.errors import InputError


@pytest.mark.parametrize(
    "text", ["hat\nred shoes\n", "\ufeffhat\r\n\r\nred shoes", "hat, red shoes", "- hat\n- red shoes \n"]
)
def test_a_file_as_people_save_it(text, tmp_path):
    (tmp_path / "names.txt").write_bytes(text.encode())
    assert list(read_names(tmp_path / "names.txt")) == ["hat", "red shoes"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("salt and pepper, plum, and cucumber.", "salt and pepper|plum|cucumber"),
        ("# Screws\n#1 Phillips\n#2 Phillips", "#1 Phillips|#2 Phillips"),
        ("#1 Phillips, #2 Phillips", "#1 Phillips|#2 Phillips"),
        ('"fruit: apple"\n“fruit: banana”', "fruit: apple|fruit: banana"),
        ("hat, shirt,\nshoes, boots", "hat|shirt|shoes|boots"),
        ('"apple, red"\n"apple, green"', "apple, red|apple, green"),
        ("bolt (M4, zinc)\nmilk 1,5%\n16:9", "bolt (M4, zinc)|milk 1,5%|16:9"),
        ("1,2,3", "1|2|3"),
        ("0,1", "0|1"),
        ("قطة، كلب؛ طائر", "قطة|كلب|طائر"),
        ("猫、犬，鳥；魚", "猫|犬|鳥|魚"),
        ('pipe 1/2"\npipe 1/2', 'pipe 1/2"|pipe 1/2'),
        ('pipe 1/2", "pipe 3/4""", "big" dog', 'pipe 1/2"|pipe 3/4"|"big" dog'),
        ("hat\nnone of these\nNone  Of These: the rest\nhat", "hat"),
        (" , ", ""),
    ],
)
def test_names(text, names):
    assert parse_names(text) == {name: name for name in names.split("|") if name}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cap: a baseball cap, boots: winter boots", {"cap": "a baseball cap", "boots": "winter boots"}),
        ('hat, cap: "a red, round cap"', {"hat": "hat", "cap": "a red, round cap"}),
        ("cap: a red, round cap\nboots", {"cap": "a red, round cap", "boots": "boots"}),
        ("cap: a cap\ncap", {"cap": "a cap"}),
    ],
)
def test_descriptions(text, expected):
    assert parse_names(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fruit: apple\nfruit: banana", "described both as “apple” and as “banana”"),
        ("hat, shirt\nshoes, boots", "“hat, shirt” could be one name or 2"),
        ("fruit: apple, banana", "a class or more of a description"),
        ("#sunset\nbeach", "a name or a comment"),
        ("# 1 Phillips\nslotted", "a name or a comment"),
        ("# of items", "is a comment"),
        ("Fruit:\napple", "a heading or a class"),
        (": a cap\nhat", "no name"),
        ("cap: " + "x" * 1001, "limit of 1,000 a description"),
        *(
            pytest.param("x" + piece * 200_000, "limit of 200 a name", id=f"a long line of {piece}")
            for piece in ("x", "(", '"', "1", " x")
        ),
    ],
    ids=lambda value: value[:20],
)
def test_what_could_be_meant_in_two_ways_is_refused(text, message):
    with pytest.raises(InputError, match=message) as raised:
        parse_names(text)
    assert len(str(raised.value)) < 300


@given(st.lists(st.text('ab1 #:,;"(-.،', min_size=1).filter(str.strip), min_size=1), st.sampled_from([", ", "\n"]))
def test_quotes_keep_any_name_whole(names, separator):
    text = separator.join('"{}"'.format(name.replace('"', '""')) for name in names)
    assert list(parse_names(text)) == list(dict.fromkeys(map(clean_label, names)))
