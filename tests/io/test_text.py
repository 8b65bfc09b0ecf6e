import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiplug.data.datadir import Segment, read_segments
from kaldiplug.errors import InputError
from kaldiplug.io.text import read_lists, read_map, read_rows, read_script


@pytest.fixture
def write_text(tmp_path):
    def save(content):
        path = tmp_path / "table"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        "u1 zoë\nu2 bob",
        "\ufeffu1 zoë\r\n\r\n\ufeffu2 bob\r\n",
        "u1\tzoë\r  u2 \t bob \r",
        "u1,zoë\n,\nu2, bob,,\n",
        '"u1";"zoë"\n"u2";"bob"\n',
        '"u1" "zoë"\n"u2" "bob"\n',
        "utt_id spk_id\nu1 zoë\nu2 bob\n",
        "Our speakers,\n\nUtterance ID,Speaker\nu1,zoë\nu2,bob\n",
        "speaker,utt\nzoë,u1\nbob,u2\n",
        "utt,Remarks,speaker,Checked by\nu1,,zoë,me\nu2,loud,bob\n",
        "u1 zoë\nu2 bob\nu1 zoë\n",
    ],
)
def test_encoding_variants_parse_to_same_table(write_text, content):
    assert read_map(write_text(content)) == {"u1": "zoë", "u2": "bob"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a x\r\n\r\nb y z\r\n", "line 3: expected 2 fields"),
        ("a x\rb\r", "line 2: expected 2 fields"),
        ("a x\nb y\na z\n", "line 3: 'a' has another value on line 1"),
        ("a,x\n,y\n", "line 2: field 1 is empty"),
        ("a x\nb zoë\n".encode("latin-1"), "line 2: not UTF-8"),
        ("a x\n".encode("utf-16-le"), "line 1: not UTF-8"),
    ],
)
def test_errors_name_file_and_line(write_text, content, message):
    with pytest.raises(InputError, match=f"table: {message}"):
        read_map(write_text(content))


@pytest.mark.parametrize(
    "content",
    [
        "utt,speaker\nu1,Ann Lee\nu2,Bob\n",
        "utt\tspeaker\nu1\tAnn Lee\nu2\tBob\n",
        "u1;Ann Lee\nu2;Bob\n",
        'Speakers, 2020\nutt,notes,speaker\nu1,"two\nlines",Ann Lee\nu2,,Bob\n',
    ],
)
def test_delimited_fields_may_hold_spaces(write_text, content):
    assert read_map(write_text(content)) == {"u1": "Ann Lee", "u2": "Bob"}


def test_keys_may_hold_commas_or_look_like_header(write_text):
    assert read_map(write_text("a,1 x,y\nb,2 z;w\n")) == {"a,1": "x,y", "b,2": "z;w"}
    assert list(read_map(write_text("enroll speaker\ntest speaker\n"))) == ["enroll", "test"]
    assert read_map(write_text("utt spk\n")) == {"utt": "spk"}


def test_column_names_in_free_text_are_not_header(write_text):
    path = write_text("u1 hello\nu2 well, name, time, please\nu3 yes\nu4 no\n")
    assert list(read_lists(path)) == ["u1", "u2", "u3", "u4"]


def test_scripts_keep_rest_of_line(write_text):
    entries = {"a": '"my sox"  -t wav "x, y.wav" - |', "b": "f.ark:5[0:9,1:2]", "c": '"q" "r"'}
    assert read_script(write_text("".join(f"{k}\t{v} \r\n" for k, v in entries.items()))) == entries
    assert read_script(write_text('a,"cat ""x"" |"\nb,y.wav\n')) == {"a": 'cat "x" |', "b": "y.wav"}


@pytest.mark.parametrize(
    "content", ["path,recording\nx.wav,a\ny.wav,b", "recording,path,notes\na,x.wav,good\nb,y.wav"]
)
def test_spreadsheet_header_selects_script_columns(write_text, content):
    assert read_script(write_text(content)) == {"a": "x.wav", "b": "y.wav"}


def test_list_parsing(write_text):
    for content in ("s u1 u2\nt u3\n", "s,u1,u2\nt,u3,\n", 's,"u1 u2"\nt,u3\n'):
        assert read_lists(write_text(content)) == {"s": ["u1", "u2"], "t": ["u3"]}
    with pytest.raises(InputError, match="line 2: nothing follows the key 't'"):
        read_lists(write_text("s u1\nt\n"))


@given(
    st.lists(st.lists(st.text('ab1é,;"', min_size=1), min_size=2, max_size=4), min_size=1),
    st.sampled_from(",;\t"),
)
def test_reads_csv_module_quoting(tmp_path_factory, rows, separator):
    content = io.StringIO()
    csv.writer(content, delimiter=separator, quoting=csv.QUOTE_ALL).writerows(rows)
    path = tmp_path_factory.getbasetemp() / "quoted.csv"
    path.write_bytes(content.getvalue().encode())
    assert read_rows(path) == list(enumerate(rows, 1))


@pytest.mark.parametrize(
    ("text", "channel"),
    [
        ("end,start,recording,utt\n2.5,1,r,u\n", None),
        ("utt,recording,start,end,Remarks\nu,r,1,2.5,checked\n", None),
        ("utt recording start end\nu r 1 2.5 1\n", 1),
        ("utt,recording,start,end,mic\nu,r,1,2.5,1\n", 1),
        ("utt,channel,recording,start,end\nu,1,r,1,2.5\n", 1),
    ],
)
def test_header_orders_columns_of_segments(tmp_path, text, channel):
    (tmp_path / "segments").write_text(text)
    assert read_segments(tmp_path / "segments") == {"u": Segment("r", 1, 2.5, channel)}
