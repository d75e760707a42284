"""Tables in plain text."""

from latentia import text


def test_marks_take_no_room_in_a_table_and_wide_letters_take_two():
    lines = text.page("", [[["หนัก"], ["身高"], ["abcde"]]], []).splitlines()[2:]
    assert [len(line) - len(line.lstrip()) for line in lines] == [2, 1, 0]
