"""Files as people save them give the clean file's numbers, or an error that names the line."""

import numpy as np
import pytest

from latentia import InputError
from latentia.cli.sources import read as read_file
from latentia.io.files.sheet import Layout

ROWS = [(171.5, 48210), (158.25, 31007), (183.0, 120450), (166.75, 905), (175.5, 39000)] * 3
CLEAN = "size,pay\n" + "".join(f"{size},{pay}\n" for size, pay in ROWS)
BODY = CLEAN.split("\n", 1)[1]


def read(tmp_path, content, columns=None, decimal=None, **layout):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    (table, *_), notes = read_file(str(path), Layout(decimal=decimal, **layout), columns)
    table.is_complete(table.read())
    return table, " ".join(notes)


def lines(form):
    return "".join(form(index, *row) + "\n" for index, row in enumerate(ROWS))


SAVED = {
    "clean": (CLEAN, ""),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
    "fenced": (f"```csv\n{CLEAN}```\n", ""),
    "old mac": (CLEAN.replace("\n", "\r"), ""),
    "utf-16 tabs": (CLEAN.replace(",", "\t").encode("utf-16"), ""),
    "gb18030": (("身高（厘米）,每年收入（元）\n" + BODY).encode("gb18030"), "Guessed the encoding"),
    "spaces": (CLEAN.replace(",", " , "), ""),
    "bars": (CLEAN.replace(",", "|"), ""),
    "decimal comma": (CLEAN.replace(",", ";").replace(".", ","), ""),
    "thousands": ("size,pay\n" + lines(lambda _, size, pay: f'{size},"{pay:,}"'), ""),
    "german": (
        "size;pay\n" + lines(lambda _, s, p: f"{s};{p:,}").translate(str.maketrans(".,", ",.")),
        "",
    ),
    "blank lines": (CLEAN.replace("905\n", "905\n\n  \n,\n", 1) + "\n\n", "Skipped 3 empty lines"),
    "title": ("Survey, 2026, north\n\n" + CLEAN, "line 3 as the header"),
    "padded title": ("Survey,\n" + CLEAN, "line 2 as the header"),
    "units": ("size,pay\ncm,EUR\n" + BODY, "skipped line 2"),
    "no header": (BODY, "no header"),
    "pandas' numbered header": ("0,1\n" + BODY, "line 1 as the header, although it holds numbers"),
    "row numbers": (",size,pay\n" + lines(lambda i, s, p: f"{i},{s},{p}"), "row numbers"),
    "text": ("size,note,pay\n" + lines(lambda _, s, p: f'{s},"a;b,\nc",{p}'), "'note'"),
    "comment": ("# exported data\n" + BODY, "line 2 is data, and skipped line 1"),
    "comment under the header": ("size,pay\n# checked\n" + BODY, "skipped line 2"),
    "comment with a comma": ("# north, spring\n" + CLEAN, "line 2 as the header"),
    "years": ("land,1990,2000\n" + lines(lambda _, s, p: f"x,{s},{p}"), "holds numbers"),
    "sodium": ("RI,Na\n" + BODY, ""),
    "a year among names": ("height,2020\n" + BODY, "holds numbers"),
    "title with a number": ("Year,2026\n" + CLEAN, "line 2 as the header"),
    "metadata": ("Instrument,X1\nRate,100\n\n" + CLEAN, "line 4 as the header"),
    "total": ("name,size,pay\n" + lines(lambda _, s, p: f"x,{s},{p}") + "Total,2565,", "line 17"),
    "median": (CLEAN + "Median,39000\n", "line 17: a summary"),
    "mean and sd": (CLEAN + "Mean,47914\nSD,9\n", "lines 17 and 18: a summary"),
    "total as a category": ("of,size,pay\n" + lines(lambda _, s, p: f"total,{s},{p}"), "'of'"),
    "bar in a value": ("size,pay,tag\n" + lines(lambda _, s, p: f"{s},{p},a|b"), "'tag'"),
    "semicolon in a value": ("size,pay,tag\n" + lines(lambda _, s, p: f"{s},{p},a;b"), "'tag'"),
    "doors": ("size,pay,body\n" + lines(lambda _, s, p: f"{s},{p},2 door"), "'body'"),
    "inches": ("item,size,pay\n" + lines(lambda _, s, p: f'12" pizza,{s},{p}'), "'item'"),
    "unclosed quote": ("size,pay,say\n" + lines(lambda _, s, p: f'{s},{p},"so good'), "'say'"),
    "spaces before quotes": ('"size", "pay"\n' + lines(lambda _, s, p: f'"{s}", "{p}"'), ""),
}


@pytest.mark.parametrize(("content", "note"), SAVED.values(), ids=SAVED)
def test_every_way_of_saving_gives_the_same_numbers(tmp_path, content, note):
    table, notes = read(tmp_path, content)
    np.testing.assert_array_equal(table.read().T, ROWS)
    assert note in notes
    assert bool(notes) == bool(note)


def test_columns_are_chosen_in_any_letter_case_and_order(tmp_path):
    table, _ = read(tmp_path, CLEAN, "PAY, Size")
    assert table.names == ("pay", "size")
    np.testing.assert_array_equal(table.read()[::-1].T, ROWS)


def test_rare_chinese_characters_in_utf_8_are_kept(tmp_path):
    table, _ = read(tmp_path, "size,kind\n" + "171,降馋赋撮\n168,female\n" * 20, "kind")
    assert table.levels[0] == ("female", "降馋赋撮")


def test_one_column_with_decimal_commas(tmp_path):
    table, _ = read(tmp_path, "size\n" + lines(lambda _, size, __: str(size).replace(".", ",")))
    np.testing.assert_array_equal(table.read().T, np.array(ROWS)[:, :1])


def test_commas_under_one_name_are_noted_and_under_a_comment_are_separators(tmp_path):
    rows = "171,82\n168,64\n175,39\n"
    assert "one column" in read(tmp_path, "Exported data\n" + rows)[1]
    assert read(tmp_path, "# exported data\n" + rows)[0].read()[:, 0].tolist() == [171, 82]


def test_a_position_does_not_make_a_row_the_header(tmp_path):
    table, _ = read(tmp_path, lines(lambda _, size, pay: f"2,{size},{pay}"), "2,3")
    np.testing.assert_array_equal(table.read().T, ROWS)


def test_named_columns_are_found_below_metadata(tmp_path):
    table, _ = read(tmp_path, "Instrument,X1\nRate,100\n\n" + CLEAN, "size,pay")
    np.testing.assert_array_equal(table.read().T, ROWS)
    table, _ = read(tmp_path, "Rate,100\n\nname,pay\n" + lines(lambda _, __, p: f"x,{p}"), "pay")
    np.testing.assert_array_equal(table.read().T, np.array(ROWS)[:, 1:])


def test_a_point_between_semicolons_is_a_noted_guess(tmp_path):
    content = "a;b\n171;1.204\n168;980\n"
    table, notes = read(tmp_path, content)
    assert table.read()[1].tolist() == [1204, 980]
    assert "--decimal ." in notes
    assert read(tmp_path, content, None, ".")[0].read()[1].tolist() == [1.204, 980]
    assert read(tmp_path, content.replace("171", "171.5"), "b")[0].read()[0, 0] == 1.204


def test_an_unclear_comma_is_settled_by_a_flag(tmp_path):
    content = "a\tb\n1,250\t3\n2,500\t9\n"
    with pytest.raises(InputError, match="--decimal"):
        read(tmp_path, content)
    assert read(tmp_path, content, None, ",")[0].read()[0].tolist() == [1.25, 2.5]
    assert read(tmp_path, content, None, ".")[0].read()[0].tolist() == [1250, 2500]


@pytest.mark.parametrize(
    ("content", "missing"),
    [
        (CLEAN.replace("183.0", "", 1), [("size", 4)]),
        (CLEAN.replace("183.0", "N/A", 1), [("size", 4)]),
        ("name,size,pay\nann,,\n" + lines(lambda _, s, p: f"x,{s},{p}"), [("size", 2), ("pay", 2)]),
        ("ann,,\n" + lines(lambda _, s, p: f"x,{s},{p}"), [("2", 1), ("3", 1)]),
        ("size,pay\n170\n" + BODY, [("pay", 2)]),
    ],
)
def test_empty_cells_are_missing_and_their_rows_are_kept(tmp_path, content, missing):
    table, _ = read(tmp_path, content)
    cells = np.argwhere(np.isnan(table.read()))
    assert [(table.names[j], table.lines[row]) for j, row in cells] == missing


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("size,pay\n", "no rows"),
        ('size,"pay\n(EUR)"', "no rows"),
        (b"PK\3\4\0\0\xff\xfe" + bytes(range(256)), "no Excel workbook"),
        ("name\nann\nbob\n", "no column of measurements"),
        (CLEAN.replace("183.0", "tall", 1), "'tall' in column 'size', line 4"),
        ("Title\n\n" + CLEAN.replace("905", "#DIV/0!", 1), "'#DIV/0!' in column 'pay', line 7"),
        (CLEAN.replace("183.0", "inf", 1), "line 4 is inf"),
        (CLEAN.replace("120450", "120,450", 1), "Line 4 has more cells"),
        ('note,size\n"a\nb",1\nc,x\nd,3\ne,4\n', "'x' in column 'size', line 4"),
        ("size\nabout 170\n171\n182\n160\n", "'about 170' in column 'size', line 2"),
        (
            "size,pay\n" + lines(lambda i, s, p: f"{s}{' cm' * (i == 2)},{p}"),
            "'183.0 cm' in column 'size'",
        ),
        ("height weight\n171 172\n168 154\n", "--separator space"),
        ('a,b,say\n1,2,"so good\n3,4,x\n5,6,he said"\n7,8,x\n', "lines 2 and 4"),
        ('a,b,item\n1,2,pie\n3,4,"\n5,6,"\n7,8,x\n', "lines 3 and 4"),
        ("size,pay\n?,?\n?,?\n?,?\n" + BODY, "column 'size', line 2"),
        ("size,pay\ntall,905\n" + BODY, "'tall' in column 'size', line 2"),
    ],
)
def test_bad_files_are_refused_by_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("n", [3, 70_000], ids=["careful", "quick"])
@pytest.mark.parametrize(
    ("words", "levels"),
    [
        ("NA,EU,APAC", "APAC,EU,NA"),
        ("NA,Europe,", "Europe,NA"),
        ("Na,K,NA", "K,Na"),
        ("NA,M,F", "F,M"),
        ("NA,MALE,FEMALE", "FEMALE,MALE"),
        ("NA,YES,NO", "NO,YES"),
    ],
)
def test_na_is_a_category_among_codes_or_beside_empty_cells(tmp_path, words, levels, n):
    rows = "{},1.5\n{},NA\n{},2.5\n".format(*words.split(","))
    table, notes = read(tmp_path, "kind,x\n" + rows * n, "kind,x")
    assert table.levels == {0: tuple(levels.split(","))}
    assert ("NA is a category" if "NA" in levels else "NA is a missing cell") in notes
    assert np.isnan(table.column(1)).sum() == n


@pytest.mark.parametrize("last", ["5.020", "0", "999"])
def test_three_decimals_between_semicolons_are_not_taken_for_thousands(tmp_path, last):
    content = f"a;b\n4.915;171\n4.870;168\n{last};180\n"
    with pytest.raises(InputError, match=r"A point .* --decimal"):
        read(tmp_path, content)
    assert read(tmp_path, content, None, ".")[0].column(0)[0] == 4.915
    assert read(tmp_path, content.replace(".", ","))[0].column(0)[0] == 4.915


def test_a_counter_that_starts_again_is_left_out(tmp_path):
    counter = [*range(1, 16), *range(1, 13), 14, *range(1, 8)]
    rows = "".join(f"{own},{i % 2},{20 + i // 2},{i / 7}\n" for i, own in enumerate(counter))
    table, notes = read(tmp_path, "sample,flag,age,x\n" + rows)
    assert table.names == ("flag", "age", "x")
    assert "'sample': row numbers" in notes


@pytest.mark.parametrize("word", ["Total", "Sum", "Mean", "Median", "avg"])
def test_a_last_row_that_sums_up_nothing_is_refused(tmp_path, word):
    rows = "firm,since,sales\nA,1920,400\nB,1926,164\nC,1922,77\nD,1950,285\nE,1900,261\n"
    with pytest.raises(InputError, match=f"Line 7 is labelled '{word}'"):
        read(tmp_path, rows + f"{word},1927,184\n")


def test_a_grand_total_leaves_out_the_subtotals(tmp_path):
    rows = "who,pay\n" + "a,3\nb,5\nc,1\nd,2\nSubtotal,11\n" * 2 + "Grand total,22\nMean,2.75\n"
    assert read(tmp_path, rows)[0].column(0).tolist() == [3, 5, 1, 2] * 2
