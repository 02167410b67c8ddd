import numpy as np
import pytest

import funcspace as fs

TRAIN = "train --depth 2 --width 8 --lr 0.05 --seed 0 --seeds 2"


@pytest.fixture
def table(tmp_path):
    x = np.random.default_rng(0).normal(50, 10, (40, 2))
    rows = [f"{a},{b},{'=up' if a > b else 'down'},{1000 * a}" for a, b in x]
    (path := tmp_path / "table.csv").write_text("\n".join(["a,b,side,price", *rows]))
    return path


def test_train_resume_and_predict(cli, table, tmp_path):
    out, data = tmp_path / "run.npz", ("--data", table, "--target", "side", "--ignore", "price")
    first = cli(f"{TRAIN} --epochs 5 --gaussianity --out", out, *data, "--csv", tmp_path / "c.csv")
    assert "Layer 2 (16 weights)" in first.out
    assert len((tmp_path / "c.csv").read_text().splitlines()) == 7
    assert "--resume" in cli(f"{TRAIN} --out", out, *data).err
    resumed = cli(f"{TRAIN} --epochs 30 --json --resume --out", out, *data).data
    assert resumed["history"] == cli(f"{TRAIN} --epochs 30 --json", *data).data["history"]
    assert resumed["scores"]["accuracy"]["value"] > 0.9

    (test := tmp_path / "new.csv").write_text("a,b\n70,30\n30,70\n")
    loaded = cli("train --json --load", out, *data, "--test", test, "--csv", tmp_path / "p.csv")
    assert loaded.data["predicted"] == ["=up", "down"]
    assert (tmp_path / "p.csv").read_text() == "row,predicted\n1,'=up\n2,down\n"
    assert "other rows" in cli("train --no-standardize --load", out, *data).err


def test_numbers_of_any_size_are_fitted(cli, table, tmp_path):
    data = ("--data", table, "--target", "price", "--ignore", "side", "--holdout", 0.2)
    out, plot = tmp_path / "run.npz", tmp_path / "curves.png"
    assert cli(f"{TRAIN} --epochs 100 --out", out, *data, "--plot", plot).status == 0
    assert cli("train --json --load", out, *data).data["test_error"] < 2000
    assert fs.Training.load(out).history.keys() == {"loss", "test_loss"}
    assert plot.exists()


def test_a_training_that_only_diverges_fails(cli, table, tmp_path):
    line = f"{TRAIN} --optimizer sgd --lr 1e6 --target price --ignore side --gaussianity --data"
    result = cli(line, table, "--plot", tmp_path / "curves.png")
    assert result.status == 1
    assert "2 of 2 runs diverged: run 0 at step" in result.out
