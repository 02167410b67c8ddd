"""The encoding is one plain value, which gives later rows the features of the training rows."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import funcspace as fs
from funcspace.data.encoding import Encoding

ROWS = 24
FRAME = pd.DataFrame(
    {
        "Id": np.arange(ROWS),
        "mass": np.where(np.arange(ROWS) % 5, np.arange(ROWS) * 100.5, np.nan),
        "constant": 0.3,
        "colour": ["red", "green", None, "blue"] * 6,
        "ripe": [True, False, False] * 8,
        "day": pd.date_range("2023-01-13", periods=ROWS, freq="30D"),
        "y": ["u", "v"] * 12,
    }
)


@pytest.mark.parametrize("standardize", [True, False, "rows"])
def test_a_stored_encoding_reads_files_and_frames_alike(tmp_path, standardize):
    path = tmp_path / "t.csv"
    FRAME.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y", index=False)
    for source in (path, FRAME):
        data = fs.read_data(source, "y", standardize)
        stored = json.dumps(data.encoding.to_dict(), allow_nan=False)
        encoding = Encoding.from_dict(json.loads(stored))
        assert encoding == data.encoding == pickle.loads(pickle.dumps(encoding))
        assert encoding.names() == data.features
        for later in (path, FRAME, FRAME.iloc[:, ::-1].drop(columns=["y", "Id"])):
            np.testing.assert_allclose(encoding.transform(later), data.x, rtol=0, atol=1e-12)
        for row in (0, 2):  # alone, their missing cells are whole columns
            one = encoding.transform(FRAME.iloc[[row]])
            np.testing.assert_allclose(one, data.x[[row]], rtol=0, atol=1e-12)


def test_transform_keeps_rows_with_no_target():
    encoding = fs.read_data(FRAME, "y").encoding
    assert len(encoding.transform(FRAME.assign(y=[None, "u"] * 12))) == ROWS


def test_arrays_are_matched_by_order_and_frames_by_name():
    frame = pd.DataFrame({"a": [0.0, 2], "b": [10.0, 30]})
    for source in (frame, frame.to_numpy()):
        encoding = fs.read_data(source).encoding
        assert encoding.transform(np.array([[3, 0]])).tolist() == [[2, -2]]
        assert encoding.transform(frame).tolist() == [[-1, -1], [1, 1]]
        with pytest.raises(fs.InputError, match="3 column"):
            encoding.transform(np.ones((1, 3)))
    with pytest.raises(fs.InputError, match="lack 'a', 'b'"):
        fs.read_data(frame).encoding.transform({"c": [1], "d": [2]})


def test_a_damaged_encoding_is_refused():
    with pytest.raises(fs.InputError, match="to_dict"):
        Encoding.from_dict({"columns": []})
