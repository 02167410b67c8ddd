import json
import math
import threading

import numpy as np
import pytest

import funcspace as fs
from funcspace.runtime.files import replacing, to_json
from funcspace.runtime.runner import Runner
from funcspace.runtime.streams import Streams


@pytest.mark.parametrize("threads", [1, 3])
def test_nested_blocks_come_back_in_order(threads):
    runner = Runner(threads)
    totals = runner.map(lambda size: sum(runner.map(abs, range(size))), range(50))
    assert list(totals) == [size * (size - 1) // 2 for size in range(50)]


def test_an_interruption_stops_the_other_threads():
    runner, started, stopped = Runner(2), threading.Event(), threading.Event()

    def block(index):
        if index == 0:
            started.wait(30)
            raise KeyboardInterrupt
        try:
            runner.each(lambda _: started.set(), range(10**8))
        finally:
            stopped.set()

    with pytest.raises(KeyboardInterrupt):
        runner.each(block, range(2))
    assert stopped.wait(10)


def test_streams_depend_on_seed_and_path_alone():
    def first(seed, *path):
        return Streams.from_rng(seed).generator(*path).random()

    assert first(1, 2, 3) == Streams(1).child(2).generator(3).random()
    assert len({first(1), first(2), first(1, 0), first(1, 1), first(None), first(None)}) == 6
    assert first(np.random.default_rng(1)) == first(np.random.default_rng(1))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")

    def fail():
        with replacing(path) as file:
            file.write(b"half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail()
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


def test_json_is_strict():
    data = json.loads(to_json([fs.Estimate.exact(-math.inf, "m"), np.array([np.inf, 1])]))
    assert (data[0]["value"], data[1]) == ("-inf", ["inf", 1])
