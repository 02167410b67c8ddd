"""The version of the methods behind each question, which is part of every stored result's name.

Raise a question's number whenever a change alters its answer for a given seed, so that no sweep
reuses a result from before the change. tests/sweeps/test_versions.py fails until that is done.
"""

METHOD_VERSIONS = {
    "bound": 1,
    "distribution": 1,
    "entropy": 1,
    "evidence": 1,
    "kernel": 1,
    "limit": 1,
    "log_probability": 1,
    "overlaps": 1,
    "predict": 1,
    "rank": 1,
    "sample": 1,
    "spectrum": 1,
    "train": 1,
    "tune": 1,
}
