import numpy as np
import pandas as pd

import funcspace as fs


def test_a_trained_network_matches_columns_by_name(tmp_path):
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 2)), columns=["a", "b"])
    trained = fs.train(fs.Network(2, width=4), x, x["a"] * 1.5, epochs=1, rng=0)
    trained.save(tmp_path / "run.npz")
    for own in (trained, type(trained).load(tmp_path / "run.npz")):
        assert np.array_equal(own.predict(x[["b", "a"]]), trained.predict(x.to_numpy()))
    assert not np.allclose(trained.predict(x.to_numpy()[:, ::-1]), trained.predict(x))


def test_a_lone_row_of_ones_is_read_as_the_training_rows_were(tmp_path):
    bits = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    network = fs.Network(2, width=4, sigma_b=0.5, inputs="binary")
    for x in (bits, 1 - 2 * bits):
        fs.train(network, x, [0.5, 1.5, 2.5, 3.5], epochs=1, rng=0, checkpoint=tmp_path / "run.npz")
        trained = fs.Training.load(tmp_path / "run.npz")
        (tmp_path / "run.npz").unlink()
        assert np.allclose([trained.predict(row[None])[0] for row in x], trained.predict(x))
