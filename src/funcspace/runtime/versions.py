"""The version of the methods behind each question, which is part of every stored result's name.

Raise a question's number whenever a change alters its answer for a given seed, so that no sweep
reuses a result from before the change. tests/sweeps/test_versions.py fails until that is done.
"""

METHOD_VERSIONS = {
    "bound": 2,
    "distribution": 2,
    "entropy": 2,
    "evidence": 2,
    "kernel": 2,
    "limit": 2,
    "log_probability": 2,
    "overlaps": 2,
    "predict": 2,
    "rank": 2,
    "sample": 2,
    "spectrum": 2,
    "train": 2,
    "tune": 2,
}
