"""Files as people really have them, and files that are no trace at all."""

import gzip
import io
import json
import threading
import zipfile

import pytest

import tickline
from support.traces import complete, events_of, exported, note_counts, spans_of
from tickline._io.chrome import diagnosis, unpacking

EVENTS = [complete("größe 😀", 1, 2.5, shape=[2, 3]), complete("b", 10, 1)]
SPANS = [("größe 😀", 1000, 2500), ("b", 10_000, 1000)]
TEXT = json.dumps({"traceEvents": EVENTS, "traceName": "x"}, indent=1, ensure_ascii=False)

SPELLINGS = {
    "bare array": json.dumps(EVENTS).encode(),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "PowerShell redirect": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian, unmarked": TEXT.encode("utf-16-be"),
    "UTF-32": TEXT.encode("utf-32"),
    "CRLF and tabs": TEXT.replace("\n", "\r\n\t").encode(),
    "space before colons": json.dumps(EVENTS, separators=(" , ", " : ")).encode(),
    "sorted keys": json.dumps(EVENTS, sort_keys=True).encode(),
    "escaped keys": TEXT.replace('"ph"', '"\\u0070h"').encode(),
    "gzip named .json": gzip.compress(TEXT.encode()),
    "gzip twice": gzip.compress(gzip.compress(TEXT.encode())),
    "gzip of UTF-16": gzip.compress(TEXT.encode("utf-16")),
    "gzip in members, padded": b"".join(gzip.compress(x.encode()) for x in (TEXT[:50], TEXT[50:]))
    + bytes(99),
}


def refusal(load, content):
    with pytest.raises(tickline.TicklineError) as caught:
        load(content)
    message = str(caught.value)
    assert "input.json" in message
    assert "\n" not in message
    return message


@pytest.mark.parametrize("piece_bytes", [1, 7, 1 << 16])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_alike_in_pieces_of_any_size(load, monkeypatch, spelling, piece_bytes):
    monkeypatch.setattr(unpacking, "PIECE_BYTES", piece_bytes)
    monkeypatch.setattr(unpacking, "_HEAD_BYTES", 4)
    trace = load(SPELLINGS[spelling])
    assert (spans_of(trace), trace.notes) == (SPANS, [])


def test_a_file_cut_anywhere_keeps_its_whole_events(load):
    data = json.dumps({"traceEvents": EVENTS, "base": 1234}, ensure_ascii=False).encode()
    first_end, second_end = data.index(b"}}") + 2, data.index(b"}]") + 1
    for length in range(1, first_end):
        assert "cut off before its first event" in refusal(load, data[:length])
    for length in range(first_end, len(data)):
        trace = load(data[:length])
        assert spans_of(trace) == SPANS[: 1 + (length >= second_end)]
        assert note_counts(trace) == {"truncated": 1}
        assert dict(trace.metadata) == {}


def test_a_bare_array_may_be_left_open(load):
    trace = load(json.dumps(EVENTS)[:-1] + ",\n")
    assert (spans_of(trace), note_counts(trace)) == (SPANS, {"unclosed_array": 1})


def test_a_cut_gzip_file_gives_what_can_be_unpacked(load):
    packed = gzip.compress(json.dumps([complete(str(n), n, 1) for n in range(5000)]).encode())
    trace = load(packed[: len(packed) // 2])
    assert 1000 < len(trace) < 5000
    assert note_counts(trace) == {"truncated": 1}


def test_damaged_gzip_data_is_refused_and_leaves_no_thread(load):
    packed = bytearray(gzip.compress(json.dumps([complete("a", 0, 1)] * 50_000).encode()))
    packed[-6] ^= 1
    assert "gzip data is damaged" in refusal(load, bytes(packed))
    assert "broken JSON" in refusal(load, gzip.compress(b"[{}?" + b" " * 5_000_000))
    assert not [thread for thread in threading.enumerate() if "gunzip" in thread.name]


@pytest.mark.parametrize(
    ("written", "read", "code"),
    [
        (b"a\xc0b", "a\ufffdb", "bad_encoding"),
        (b"a\\ud800b", "a\ufffdb", "bad_encoding"),
        (b"two\nlines", "two\nlines", "bad_escape"),
        (b"C:\\Users\\x.py", "C:\\Users\\x.py", "bad_escape"),
    ],
)
def test_a_faulty_string_is_repaired_and_counted(load, tmp_path, written, read, code):
    trace = load(b'[{"ph":"X","ts":0,"dur":1,"name":"%s","args":{"k":"%s"}}]' % (written, written))
    (event,) = events_of(exported(trace, tmp_path / "out.json"), "X")
    assert (event["name"], event["args"], note_counts(trace)) == (read, {"k": read}, {code: 2})


def test_bare_non_finite_numbers_and_trailing_commas_become_strict_json(load, tmp_path):
    trace = load('[{"ph":"X","ts":0,"dur":1,"args":{"v":[NaN,inf,-Infinity,-nan,],},},]')
    (event,) = events_of(exported(trace, tmp_path / "out.json"), "X")
    assert event["args"] == {"v": ["nan", "inf", "-inf", "nan"]}
    assert note_counts(trace) == {"non_finite": 4, "trailing_comma": 4}


def zipped():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("trace.json", TEXT)
    return data.getvalue()


@pytest.mark.parametrize(
    ("content", "verdict"),
    [
        ("", "it is empty"),
        (" \r\n", "it is empty"),
        (gzip.compress(b""), "it is empty"),
        ("<!DOCTYPE html><html>Sign in</html>", "it is HTML"),
        ({"schema": "1.1.1-chakra.0.0.4", "pid": 1, "nodes": []}, "execution trace"),
        ({"nodes": [], "schema": "1.0.1"}, "execution trace"),
        ({"loss": 0.5}, "no \"traceEvents\" (it has 'loss')"),
        ({"traceEvents": None}, '"traceEvents" is not an array'),
        ([1, 2, {"a": 3}], 'items have no "ph"'),
        ("name,time\na,1\n", "it is text that starts 'name,time"),
        ('{"ph":"X"}\n{"ph":"X"}\n', "JSON Lines"),
        (zipped(), "zip archive"),
        (b"\n\x12\x08\x01\x10\x02", "Perfetto"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ({"tickline": {"version": 3}, "traceEvents": []}, "upgrade tickline"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isprintable() else "",
)
def test_a_file_that_is_no_trace_gets_one_line_saying_what_it_is(load, content, verdict):
    assert verdict in refusal(load, content)


@pytest.mark.parametrize("content", ["[]", '{"traceEvents": []}'])
def test_a_trace_without_events_says_so(load, content):
    assert note_counts(load(content)) == {"empty": 1}


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(tickline.TicklineError, match=r"nothing\.json.*No such file"):
        tickline.load(tmp_path / "nothing.json")


@pytest.mark.parametrize(
    "fault", ['{"a" ^1}', '{"a":1 ^"b":2}', '{"a":^tru}', '{"a":1.^x}', "{^a:1}", "^,"]
)
def test_broken_json_is_refused_with_its_byte_offset(load, fault):
    text = json.dumps(EVENTS * 5000, ensure_ascii=False)[:-1] + f",{fault}]"
    offset = text.encode().index(b"^")
    assert f"broken JSON at byte {offset}: expected" in refusal(load, text.replace("^", ""))


def test_nesting_is_limited(load):
    def nested(depth):
        return '{"traceEvents":[{"ph":"X","ts":0,"dur":1,"args":{"a":%s}}]}' % (
            "[" * depth + "]" * depth
        )

    assert len(load(nested(252))) == 1
    assert "over 256 levels deep" in refusal(load, nested(253))
    assert "over 256 levels deep" in refusal(load, "[" * 5_000_000)


def test_the_length_of_a_string_is_limited(load, monkeypatch):
    monkeypatch.setattr(diagnosis, "LONGEST_VALUE", 2 << 20)
    assert len(load([complete("x" * (1 << 20), 0, 1)])) == 1
    assert "at byte 1 is over 2 MiB" in refusal(load, [complete("x" * (2 << 20), 0, 1)])
    assert "over 2 MiB" in refusal(load, '{"endless": "' + "x" * (9 << 20))


def test_a_gzip_bomb_is_refused(load, monkeypatch):
    monkeypatch.setattr(unpacking, "ALWAYS_UNPACKED_BYTES", 1 << 20)
    assert "over 200 times its size" in refusal(load, gzip.compress(b"[" + b" " * (8 << 20)))
    assert (
        len(load(gzip.compress(json.dumps([complete("a", n, 1) for n in range(50_000)]).encode())))
        == 50_000
    )
