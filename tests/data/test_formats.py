import functools
import gzip
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import funcspace as fs
from funcspace.data import mnist

FRAME = pd.DataFrame(
    {"a": [1.234, 2.0, -3.5], "kind": ["u", "v", "u"], "ok": [True, False, True], "y": [0, 1, 1]}
)
X = [[1.234, 0, 1], [2, 1, 0], [-3.5, 0, 1]]
IMAGES, LABELS = np.arange(24, dtype="u1").reshape(6, 2, 2), np.arange(6, dtype="u1") % 3


def write_workbook(path, sheets):
    """Write the least that counts as an XLSX file."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return (
            f'<c t="b"><v>{value:d}</v></c>'
            if isinstance(value, bool)
            else f"<c><v>{value}</v></c>"
        )

    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    links = names = ""
    with zipfile.ZipFile(path, "w") as book:
        for k, (name, rows) in enumerate(sheets.items(), 1):
            body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(
                f"xl/worksheets/{k}.xml", f"<worksheet><sheetData>{body}</sheetData></worksheet>"
            )
            names += f'<sheet name="{name}" sheetId="{k}" r:id="r{k}"/>'
            links += (
                f'<Relationship Id="r{k}" Type="{kind}/worksheet" Target="worksheets/{k}.xml"/>'
            )
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets>{names}</sheets></workbook>'
        )
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        root = f'<Relationship Id="r" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def test_every_format_gives_the_same_rows(tmp_path):
    cells = [["A title"], [], list(FRAME), *FRAME.astype(object).values.tolist()]
    write_workbook(tmp_path / "t.xlsx", {"Data": cells})
    FRAME.to_csv(tmp_path / "t.tsv", sep="\t")
    FRAME.set_index(pd.Index([7, 3, 9])).astype({"kind": "category"}).to_parquet(
        tmp_path / "t.parquet"
    )
    np.save(tmp_path / "t.npy", FRAME.to_records(index=False, column_dtypes={"kind": "U1"}))
    np.savez(tmp_path / "t.npz", X=X, y=FRAME["y"])
    for source in [*tmp_path.iterdir(), FRAME, pa.table(FRAME), FRAME.to_dict("list")]:
        x, y = fs.read_data(source, "y", standardize=False)
        assert (x.tolist(), y.tolist(), y.dtype) == (X, [0, 1, 1], np.int64), source


def test_sheets_are_chosen_by_name(tmp_path):
    write_workbook(
        tmp_path / "t.xlsx", {"Notes": [["k", "v"], [1, 2]], "Data": [["a", "y"], [3, 4]]}
    )
    assert fs.read_data(tmp_path / "t.xlsx", "y", False, sheet="data").x.tolist() == [[3]]
    assert fs.read_data(tmp_path / "t.xlsx", "y").y.tolist() == [4]
    with pytest.raises(fs.InputError, match=r"'Data'.*--sheet"):
        fs.read_data(tmp_path / "t.xlsx", "z")


def test_arrays_by_position_and_with_their_own_test_rows(tmp_path):
    np.save(tmp_path / "t.npy", X)
    assert fs.read_data(tmp_path / "t.npy", 0).y.tolist() == [1.234, 2, -3.5]
    np.savez(
        tmp_path / "t.npz", x_train=IMAGES, y_train=LABELS, x_test=IMAGES[:2], y_test=LABELS[:2]
    )
    data = fs.read_data(tmp_path / "t.npz")
    assert (data.x.shape, data.y_test.tolist()) == ((6, 4), [0, 1])
    assert np.array_equal(data.x_test, data.x[:2])


@pytest.mark.parametrize("column", ["a", "kind", "ok", "y"])
def test_a_gap_in_a_frame_or_parquet_is_named(tmp_path, column):
    frame = FRAME.convert_dtypes()
    frame.loc[1, column] = None
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet"):
        with pytest.raises(fs.InputError, match=rf"row 1 .*column '{column}'.*missing"):
            fs.read_data(source, "y")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.npy", "t.npz", "t-ubyte", "t.csv.gz"])
def test_a_broken_file_is_explained(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\3\4 not what it says")
    with pytest.raises(fs.InputError, match=name):
        fs.read_data(tmp_path / name, "y")


def test_a_pickle_in_an_array_file_is_not_run(tmp_path):
    np.save(tmp_path / "t.npy", np.array([[{}]]))
    with pytest.raises(fs.InputError, match="plain arrays"):
        fs.read_data(tmp_path / "t.npy")


@pytest.fixture
def digits(tmp_path):
    folder = tmp_path / "served"
    folder.mkdir()
    for name in mnist.HASHES:
        (folder / f"{name}.gz").write_bytes(
            gzip.compress(idx(IMAGES if "images" in name else LABELS))
        )
    return folder


def test_idx_files_find_their_labels(digits):
    images = digits / "train-images-idx3-ubyte.gz"
    for target in (None, digits / "t10k-labels-idx1-ubyte.gz"):
        x, y = fs.read_data(images, target, standardize=False)
        assert (x.tolist(), y.tolist()) == (IMAGES.reshape(6, 4).tolist(), LABELS.tolist())
    images.write_bytes(idx(IMAGES)[:-1])
    with pytest.raises(fs.InputError, match="cut short"):
        fs.read_data(images)


def test_mnist_comes_from_the_folder_if_one_is_set(digits, monkeypatch):
    monkeypatch.setenv("FUNCSPACE_DATA", str(digits))
    assert fs.read_data("mnist").x_test.shape == (6, 4)
    monkeypatch.setenv("FUNCSPACE_DATA", str(digits.parent))
    with pytest.raises(fs.InputError, match="FUNCSPACE_DATA"):
        fs.read_data("mnist")


@pytest.fixture
def requests(digits, tmp_path, monkeypatch):
    """Serve the digits on the loopback address, and give the list of paths asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *status):
            asked.append(self.path)

    handler = functools.partial(Handler, directory=digits)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.delenv("FUNCSPACE_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("FUNCSPACE_MNIST_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
        yield asked
        server.shutdown()


def test_mnist_is_downloaded_once(requests, monkeypatch):
    for name in mnist.HASHES:
        raw = idx(IMAGES if "images" in name else LABELS)
        monkeypatch.setitem(mnist.HASHES, name, hashlib.sha256(raw).hexdigest())
    for _ in range(2):
        assert fs.read_data("mnist").y.tolist() == LABELS.tolist()
    assert len(requests) == 4


def test_a_download_with_the_wrong_hash_is_refused_and_not_kept(requests, tmp_path):
    with pytest.raises(fs.InputError, match=r"hash.*FUNCSPACE_DATA"):
        fs.read_data("mnist")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
