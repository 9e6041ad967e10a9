"""Pickles are read as plain data, and nothing in them runs."""

import gzip
import os
import pickle
from collections import OrderedDict

import pytest

from support.dumps import MIB, Allocator, training
from support.kineto import torch_job
from support.program import ask, refusal, summary


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("protocol", range(6))
def test_every_protocol_gives_the_same_answer(tmp_path, protocol):
    path = training(iterations=40).write(tmp_path, protocol=protocol)
    packed = tmp_path / "other.gz"
    packed.write_bytes(gzip.compress(path.read_bytes()))
    assert [summary(each)["peak_bytes"] for each in (path, packed)] == [168 * MIB] * 2


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("nested", [False, True])
def test_a_pickle_that_names_a_function_is_refused_with_that_name(tmp_path, protocol, nested):
    payload = Payload(tmp_path / "ran")
    path = tmp_path / "snapshot.pickle"
    path.write_bytes(pickle.dumps({"segments": [payload]} if nested else payload, protocol))
    assert f"{path}: is a pickle that names the class or function posix.mkdir" in refusal(path)
    assert not (tmp_path / "ran").exists()


def test_other_and_broken_pickles_say_what_they_are(tmp_path):
    whole = training().write(tmp_path).read_bytes()
    cases = {
        pickle.dumps(OrderedDict(a=1)): "collections.OrderedDict",
        pickle.dumps({"loss": [1.5]}): "neither a memory snapshot nor",
        whole[: len(whole) // 2]: "cut short",
        b"\x80\x04}r\xff\xff\xff\x7f.": "damaged at byte 8",
    }
    for content, words in cases.items():
        (tmp_path / "file.pkl").write_bytes(content)
        assert words in refusal(tmp_path / "file.pkl")


def test_shared_objects_are_not_expanded(tmp_path):
    state = Allocator().snapshot()
    block = {"size": 512, "state": "inactive"}
    state["segments"] = [{"total_size": 512, "blocks": [block] * 100_000}] * 100_000
    (tmp_path / "huge.pickle").write_bytes(pickle.dumps(state))
    assert "over and over" in refusal(tmp_path / "huge.pickle")

    state = training().snapshot()
    state["itself"] = nest = [state]
    for _ in range(100):
        state["nest"] = nest = [nest, nest]
    (tmp_path / "nested.pickle").write_bytes(pickle.dumps(state))
    assert summary(tmp_path / "nested.pickle")["peak_bytes"] == 168 * MIB


def test_a_snapshot_in_a_log_folder_hides_no_profile(tmp_path):
    training().write(tmp_path)
    torch_job().write(tmp_path / "traces")
    assert (summary(tmp_path)["hosts"], summary(tmp_path)["dumps"]) == (1, 0)
    torch_job().write(tmp_path)
    answer = ask("report", tmp_path)
    assert (answer.summary[0]["hosts"], answer.summary[0]["dumps"], answer.summary[0]["steps"]) == (
        1,
        1,
        3,
    )
    assert "hosts-left-out" not in answer.caveats
