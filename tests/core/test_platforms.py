"""Other people's computers: narrow encodings, batch jobs, and BLAS with a limit for each thread."""

import argparse
import io
import sys
import threading

import pytest

from funcspace.cli.encoding import spell_out_unencodable
from funcspace.cli.main import build_parser, run
from funcspace.runtime import blas
from funcspace.runtime.cgroups import room_in_groups
from funcspace.runtime.runner import Runner


def stream(encoding):
    return io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_commands_print_in_any_encoding(encoding, monkeypatch):
    def printed(*words):
        out = stream(encoding)
        monkeypatch.setattr(sys, "stdout", out)
        monkeypatch.setattr(sys, "stderr", out)
        try:
            status = run(words)
        except SystemExit as ending:
            status = ending.code
        return status, out.buffer.getvalue().decode(encoding)

    status, text = printed("kernel", "--depth", "1", "--x", "1")
    assert (status, "(sigma_w = 1.414)" in text) == (0, True)
    assert printed("function", "x1 ∧ 中")[0] == 2
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    assert {printed(name, "--help")[0] for name in commands.choices} == {0}


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("ascii", r"sigma = 10^-12 +/- 2^n, beta1 \xfc\u4e2d \udcff"),
        ("utf-8", r"σ = 10⁻¹² ± 2ⁿ, β₁ ü中 \udcff"),
    ],
)
def test_only_what_cannot_be_encoded_is_spelled_out(encoding, expected):
    spell_out_unencodable(out := stream(encoding))
    out.write("σ = 10⁻¹² ± 2ⁿ, β₁ ü中 \udcff")
    assert out.buffer.getvalue().decode(encoding) == expected


V2_JOB = "sys/fs/cgroup/system.slice/slurmstepd.scope/job_7"
V1_JOB = "sys/fs/cgroup/memory/slurm/uid_1/job_7"
V1_STEP = {
    f"{V1_JOB}/memory.limit_in_bytes": "4000\n",
    f"{V1_JOB}/memory.stat": "rss 5\ntotal_cache 2500\ntotal_rss 900\ntotal_shmem 100\n",
    f"{V1_JOB}/step_0/memory.limit_in_bytes": "9223372036854771712\n",
}
SYSTEMS = {
    "version 2": {
        "proc/self/cgroup": "0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0\n",
        "proc/self/mountinfo": "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n",
        f"{V2_JOB}/memory.max": "4000\n",
        f"{V2_JOB}/memory.stat": "anon 900\nfile 2500\nshmem 100\nanon_thp 800\n",
        f"{V2_JOB}/step_0/user/task_0/memory.max": "max\n",
        "sys/fs/cgroup/system.slice/slurmstepd.scope/job_8/memory.max": "10\n",
    },
    "version 1": V1_STEP
    | {"proc/self/cgroup": "5:cpu,cpuacct:/other\n4:memory:/slurm/uid_1/job_7/step_0\n0::/\n"},
    "in a container": V1_STEP
    | {
        "proc/self/cgroup": "4:memory:/docker/abc/slurm/uid_1/job_7/step_0\n",
        "proc/self/mountinfo": "9 8 0:3 /docker/abc /sys/fs/cgroup/memory ro - cgroup x memory\n",
    },
    "the root alone": {"sys/fs/cgroup/memory.max": "3200\n"},
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_limit_of_a_job_is_found_less_what_its_processes_hold(system, tmp_path):
    assert not list(room_in_groups(200, tmp_path))
    for name, text in SYSTEMS[system].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert min(room_in_groups(200, tmp_path)) == 3000


class SharedLimit:
    limit = 8

    def get_num_threads(self):
        return self.limit

    def set_num_threads(self, limit):
        self.limit = limit


class LimitPerThread(SharedLimit, threading.local):
    pass


def test_every_thread_runs_blas_alone_and_gets_its_limit_back(monkeypatch):
    libraries = [SharedLimit(), LimitPerThread()]
    monkeypatch.setattr(blas, "_libraries", lambda: libraries)
    monkeypatch.setattr(blas, "_holders", blas._Holders())

    def limits(block=None):
        return tuple(library.limit for library in libraries)

    assert set(Runner(2).map(limits, range(20))) == {(1, 1)}
    assert limits() == (8, 8)

    entered, finish = threading.Event(), threading.Event()

    def outlast():
        with blas.single_threaded_blas():
            entered.set()
            finish.wait(60)

    with blas.single_threaded_blas():
        (other := threading.Thread(target=outlast)).start()
        entered.wait(60)
    while_it_runs = limits()
    finish.set()
    other.join()
    assert (while_it_runs, limits()) == ((1, 8), (8, 8))
