"""Each kind of damage, at every place where it can occur. It may cost the event that holds it."""

import functools
import gzip
import json
import random
import re

import pytest
import zstandard

from support.kineto import START, torch_job
from support.program import ask, column, pick, refusal, run, summary, total

DOCUMENT = torch_job(2, rank=3).document()
EVENTS = DOCUMENT["traceEvents"]
LAYOUTS = [
    pytest.param({}, id="one line"),
    pytest.param({"separators": (",", ":")}, id="tight", marks=pytest.mark.slow),
    pytest.param({"indent": 2, "sort_keys": True}, id="indented", marks=pytest.mark.slow),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("traces") / "trace.json"

    @functools.lru_cache(64)  # Many tests compare with the same undamaged text.
    def read(content, analysis="events"):
        path.write_bytes(
            content.encode(errors="surrogateescape") if isinstance(content, str) else content
        )
        return ask(analysis, path)

    return read


@pytest.fixture(params=LAYOUTS)
def dump(request):
    return lambda value: json.dumps(value, ensure_ascii=False, **request.param)


def assemble(texts):
    """The base time and rank come after the events, where a repair could swallow them."""
    header = json.dumps({key: value for key, value in DOCUMENT.items() if key != "traceEvents"})
    return '{"traceEvents": [\n' + ",\n".join(texts) + "\n],\n" + header[1:]


def facts(answer):
    return [pick(event, "host", "track", "name", "duration_ps") for event in answer.events]


def with_numbers_as_text(value):
    if isinstance(value, dict):
        return {key: with_numbers_as_text(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [
            with_numbers_as_text(inner) if isinstance(inner, dict) else inner for inner in value
        ]
    return str(value)


TEXT = json.dumps(DOCUMENT, indent=1, ensure_ascii=False)
RESAVED = {
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "UTF-16": TEXT.encode("utf-16"),
    "UTF-16 big-endian": b"\xfe\xff" + TEXT.encode("utf-16-be"),
    "UTF-16 unmarked": TEXT.encode("utf-16-le"),
    "tabs": json.dumps(DOCUMENT, indent="\t"),
    "keys sorted": json.dumps(DOCUMENT, sort_keys=True),
    "header last": assemble(map(json.dumps, EVENTS)),
    "events reversed": json.dumps(DOCUMENT | {"traceEvents": EVENTS[::-1]}),
    "numbers as strings": json.dumps(with_numbers_as_text(DOCUMENT)),
    "exponents": re.sub(r'("(?:ts|dur|correlation)": \d+)', r"\g<1>00.0e-2", TEXT),
    "long header": json.dumps({"notes": "x" * 100_000} | DOCUMENT),
    "gzip": gzip.compress(TEXT.encode("utf-16")),
    "zstd": zstandard.compress(TEXT.encode()),
}


@pytest.mark.parametrize("form", RESAVED)
def test_resaving_changes_nothing(read, form):
    for analysis in ("steps", "devices", "ops", "kernels"):
        answer = read(RESAVED[form], analysis)
        assert (answer.document, answer.caveats) == (
            read(json.dumps(DOCUMENT), analysis).document,
            {},
        )


@pytest.mark.parametrize(
    "raw",
    [
        'say "hi"',
        'ends with a quote"',
        '"starts with one',
        '{"mode": "fast", "tag": "a"}(1): <module>',
        '{"name": "x", "id": "y", "ts": 1}',
        '{"ph": "X", "ts": 0}',
        'a", "b',
        '["a", "b"], {"c": 1}',
        "C:\\Users\\new\\train.py(3): f",
        "C:\\trailing\\",
        "line\nbreak\ttab\x01",
        "latin \udce9 and cut \udce2\udc82",
    ],
)
@pytest.mark.parametrize("place", ["name", "argument"])
def test_anything_inside_a_string_is_kept(read, dump, raw, place):
    wanted = re.sub("[\udc80-\udcff]", "\ufffd", raw)
    for index in (1, len(EVENTS) - 1):
        event = EVENTS[index]
        change = (
            {"name": "@"} if place == "name" else {"args": {"a": 1, "note": "@"} | event["args"]}
        )
        texts = [dump(event | change if i == index else other) for i, other in enumerate(EVENTS)]
        answer = read(assemble(texts).replace("@", raw))
        assert answer.events == read(assemble(texts).replace('"@"', json.dumps(wanted))).events
        assert answer.caveats["json-strings-repaired"]["count"] == 1


@pytest.mark.parametrize(
    "raw",
    [
        "inf",
        "-nan",
        "NaN",
        "-Infinity",
        "None",
        "True",
        "",
        "0x7f",
        "1.",
        "007",
        "default_pg",
        "[1, inf]",
        "(1, 2)",
        "<object at 0x7f>",
    ],
)
@pytest.mark.parametrize("key", ["a first", "z last"])
def test_a_value_that_is_not_json_is_unknown(read, dump, raw, key):
    def with_value(event):
        return {key: "@"} | event["args"] if key == "a first" else event["args"] | {key: "@"}

    text = assemble(dump(event | {"args": with_value(event)}) for event in EVENTS)
    answer = read(text.replace('"@"', raw))
    assert answer.events == read(text.replace('"@"', "null")).events
    assert answer.caveats["json-values-repaired"]["count"] == len(EVENTS)


def edits(text, rng):
    """The text with one punctuation mark lost, for each; and with some stray ones."""
    for at, mark in enumerate(text):
        if mark in '{}[],:"':
            yield text[:at] + text[at + 1 :]
    for at in rng.sample(range(len(text) + 1), 60):
        yield text[:at] + rng.choice('{}[],:"') + text[at:]


@pytest.mark.slow
@pytest.mark.parametrize("index", [0, 7, len(EVENTS) - 1])
def test_stray_or_missing_punctuation_costs_at_most_its_event(read, dump, index):
    texts = [dump(event) for event in EVENTS]
    others = facts(read(assemble(texts[:index] + texts[index + 1 :])))
    clean = facts(read(assemble(texts)))
    outcomes = []
    for damaged in edits(texts[index], random.Random(index)):
        found = facts(read(assemble([*texts[:index], damaged, *texts[index + 1 :]])))
        assert set(others) <= set(found), damaged
        assert len(others) <= len(found) <= len(clean), damaged
        outcomes.append(found == clean)
    assert outcomes.count(True) > len(outcomes) / 2


@pytest.mark.parametrize(
    "separator", ["", "\n", ",,", "],", "},", "][", ",\nnull,\n", ", // note\n", ",\0\0\0"]
)
def test_any_separator_between_events_loses_nothing(read, separator):
    texts = [json.dumps(event) for event in EVENTS]
    answer = read(assemble([separator.join(texts)]))
    assert answer.events == read(assemble(texts)).events
    assert "json-punctuation-repaired" in answer.caveats


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, EVENTS)),
        json.dumps(EVENTS)[:-1] + ",",
        repr(DOCUMENT),
        json.dumps(DOCUMENT).replace('"traceEvents": [', '"traceEvents": '),
        assemble(map(json.dumps, EVENTS)).replace("\n],\n", ",\n"),
        json.dumps(DOCUMENT).replace('"nccl"', "nccl"),
        json.dumps(DOCUMENT).replace('"schemaVersion": 1,', '"traceName": "C:\\logs\\x"'),
    ],
    ids=[
        "one event a line",
        "unclosed",
        "Python's repr",
        "no [",
        "no ]",
        "bare word",
        "Windows path",
    ],
)
def test_damage_around_the_list_loses_no_event(read, text):
    answer = read(text)
    assert [fact[1:] for fact in facts(answer)] == [fact[1:] for fact in facts(read(TEXT))]
    assert (answer.events[0]["host"] == "rank 3") == ("rank" in text)
    assert any(code.startswith("json-") for code in answer.caveats)


@pytest.mark.slow
def test_a_cut_anywhere_keeps_the_whole_events_before_it(tmp_path):
    texts = [json.dumps(event) for event in EVENTS[:9]]
    text = assemble(texts)
    ends = [text.index(event) + len(event) for event in texts]
    path = tmp_path / "trace.json"
    for size in range(1, len(text), 5):
        path.write_text(text[:size])
        whole = sum(end <= size for end in ends)
        if whole == 0:
            assert "cut short" in refusal(path)
            continue
        answer = ask("events", path)
        assert (len(answer.events), "file-cut" in answer.caveats) == (whole, True), text[:size]


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_a_compressed_stream_that_stops_early(read, compress):
    packed = compress(json.dumps(torch_job(400).document()).encode())
    answer = read(packed[: len(packed) * 3 // 4], "steps")
    assert "file-cut" in answer.caveats
    assert 100 < len(answer.steps) < 400
    assert {step["compute_ms"] for step in answer.steps if step["phase"] == "steady"} == {0.4}


def test_a_failed_checksum_is_a_caveat(read):
    packed = bytearray(gzip.compress(TEXT.encode()))
    packed[-6] ^= 0xFF
    answer = read(bytes(packed))
    assert (len(answer.events), "file-damaged" in answer.caveats) == (len(EVENTS), True)


@pytest.mark.parametrize(
    ("field", "value", "code"),
    [
        ("ts", 0, "untimed-events"),
        ("ts", -1, "untimed-events"),
        ("ts", 2**64 - 1, "untimed-events"),
        ("ts", 1e300, "untimed-events"),
        ("ts", START + 10**12, "untimed-events"),
        ("ts", None, "untimed-events"),
        ("dur", -5, "bad-durations"),
        ("dur", 2**64 - 1, "bad-durations"),
        ("dur", 10**11, "bad-durations"),
        ("dur", 5_000_000, "durations-clipped"),
    ],
)
@pytest.mark.parametrize("name", ["gemm", "ncclDevKernel_AllReduce_Sum_f32", "aten::mm"])
def test_absurd_times_spoil_no_other_step(tmp_path, field, value, code, name):
    trace = torch_job(5)
    [event for event in trace.events if event["name"] == name][1][field] = value
    path = trace.write(tmp_path)
    answer = ask("steps", path)
    assert answer.caveats[code]["count"] == 1
    assert [pick(s, "duration_ms", "compute_ms", "communication_ms") for s in answer.steps[3:]] == [
        (1, 0.4, 0.1)
    ] * 2
    assert summary(path)["span_ms"] == 5
    assert total(ask("kernels", path).kernels, "count") == 15


def test_the_last_kernel_can_be_overlong_too(tmp_path):
    trace = torch_job()
    trace.events[-1]["dur"] = 5_000_000
    assert summary(trace.write(tmp_path))["span_ms"] == 3
    # It is real if the host waited for it.
    trace.add("cuda_runtime", "cudaDeviceSynchronize", 2999, 4_999_500)
    assert "durations-clipped" not in ask("report", trace.write(tmp_path)).caveats


@pytest.mark.parametrize(
    "category", ["gpu_user_annotation", "user_annotation", "cuda_sync", "kernel"]
)
def test_host_ranges_repeated_on_a_stream_are_neither_steps_nor_work(tmp_path, category):
    trace = torch_job()
    clean = ask("steps", trace.write(tmp_path)).document
    for step in range(3):
        trace.add(category, f"ProfilerStep#{step}", 1000 * step + 50, 900, pid=0, tid=7)
    assert ask("steps", trace.write(tmp_path)).document == clean


def test_launches_whose_kernels_were_lost(tmp_path):
    trace = torch_job()
    trace.events = [event for event in trace.events if event["name"] != "gemm"]
    assert ask("devices", trace.write(tmp_path)).caveats["kernels-missing"]["count"] == 3


@pytest.mark.parametrize("text", ['{"loss": 1}', '[{"step": 1}]', "[1, 2]"])
def test_other_json_is_refused(tmp_path, text):
    (tmp_path / "metrics.json").write_text(text)
    assert "metrics.json: is JSON, but holds no trace events" in refusal(tmp_path / "metrics.json")
    assert "holds no profile" in refusal(tmp_path)


@pytest.mark.slow
def test_random_damage_never_crashes(tmp_path):
    rng = random.Random(5)
    path, events = tmp_path / "trace.json", []
    for _ in range(150):
        data = bytearray(TEXT.encode())
        for _ in range(rng.randint(1, 20)):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(30)] = rng.choice(
                [rng.randbytes(3), b'"', b"{", b"]", b"9" * 9, b"\\"]
            )
        path.write_bytes(data)
        done = run(rng.choice(["report", "devices", "events", "kernels"]), path, "--json")
        assert done.returncode in (0, 1)
        assert done.returncode == 0 or str(path) in done.stderr
        events += json.loads(done.stdout or "{}").get("tables", {}).get("events", [])
    assert {type(json.loads(event["arguments"])) for event in events if event["arguments"]} == {
        dict
    }


def test_timestamps_are_exact(read):
    event = '{"ph":"X","name":"a","pid":1,"tid":1,"ts":1800000000000000.@,"dur":0.000001}'
    answer = read(f"[{event.replace('@', '001')},{event.replace('@', '002003')}]")
    assert column(answer.events, "start_ps") == [0, 1003]
    assert column(answer.events, "duration_ps") == [1, 1]


def test_text_that_is_given_up_on_is_counted(read):
    tangle = '{"ph": "X", "ts": 1, "args": {' + '"key": [( ' * 3000 + "}}"
    answer = read(assemble([*map(json.dumps, EVENTS), tangle]))
    assert "too damaged to mend" in str(answer.document["caveats"])
    assert facts(answer) == facts(read(json.dumps(DOCUMENT)))
