"""Tables in plain text."""

from support import groups

import latentia as lt


def test_marks_take_no_room_in_a_table_and_wide_letters_take_two():
    x = groups([100], [[0, 5, 9]])[0]
    foreign, plain = (
        str(lt.Mixture(1).fit(dict(zip(names, x.T, strict=True))).summary())
        for names in (["หนัก", "身高", "abcde"], ["qqq", "zzzz", "abcde"])
    )
    assert "身高" in foreign
    assert foreign.replace("หนัก", "qqq").replace("身高", "zzzz") == plain
