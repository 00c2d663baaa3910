import codecs
import gzip
import hashlib
import io
import os
import socket
import struct
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.io import savemat

from skhw.datasets import (
    _crime,
    _mnist,
    _newsgroups,
    fetch_crime,
    fetch_crypt_space,
    fetch_mnist,
    make_sparse_regression,
)

MODULES = (_crime, _mnist, _newsgroups)
SOURCES = [module.SOURCE for module in MODULES]

TABLE = b"ViolentCrimesPerPop\tpopulation\tpctUrban\n0.67\t-0.45\t1.85\n0.43\t0.10\t-2.25\n"
WORDS = ["null", "nan", "NA", "007", '"moon']
GROUPS = {name: np.eye(2, 5, k) for k, name in enumerate(["crypt", "space", "crypt_test", "space_test"])}
IMAGES = np.arange(0, 256, 17, dtype=np.uint8).reshape(4, 2, 2)
LABELS = np.array([7, 0, 2, 7], dtype=np.uint8)


def encode_idx(array):
    header = bytes([0, 0, 8, array.ndim]) + b"".join(struct.pack(">I", size) for size in array.shape)
    return gzip.compress(header + array.tobytes(), mtime=0)


def encode_mat(groups):
    buffer = io.BytesIO()
    savemat(buffer, {name: sparse.csc_array(rows) for name, rows in groups.items()}, do_compression=True)
    return buffer.getvalue()


FILES = {
    "crime-train.txt": TABLE,
    "crime-test.txt": TABLE.replace(b"0.67\t-0.45\t1.85\n", b""),
    "news_crypt_space.mat": encode_mat(GROUPS),
    "news.vocab.txt": "\n".join([*WORDS, ""]).encode(),
    "train-images-idx3-ubyte.gz": encode_idx(IMAGES),
    "train-labels-idx1-ubyte.gz": encode_idx(LABELS),
    "t10k-images-idx3-ubyte.gz": encode_idx(IMAGES[1:]),
    "t10k-labels-idx1-ubyte.gz": encode_idx(LABELS[1:]),
}


def get_fetcher(name):
    return {"c": fetch_crime, "n": fetch_crypt_space, "t": fetch_mnist}[name[0]]


@pytest.fixture
def use_mirrors(monkeypatch):
    """Shrink the data sets to FILES, and replace the real addresses with the given ones, at first none."""
    content_checksums = {
        name: hashlib.sha256(gzip.decompress(content)).hexdigest() for name, content in FILES.items() if "ubyte" in name
    }
    shapes = {
        _crime: {"n_train": 2, "n_test": 1, "feature_names": ["population", "pctUrban"]},
        _mnist: {"n_train": 4, "n_test": 3, "image_shape": (2, 2), "content_sha256": content_checksums},
        _newsgroups: {"message_counts": dict.fromkeys(GROUPS, 2), "n_words": 5},
    }
    monkeypatch.setenv("no_proxy", "*")
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}

    def set_mirrors(*mirrors):
        for module in MODULES:
            monkeypatch.setattr(
                module, "SOURCE", replace(module.SOURCE, mirrors=mirrors, sha256=checksums, **shapes[module])
            )

    set_mirrors()
    return set_mirrors


@pytest.fixture
def data_directory(tmp_path, use_mirrors):
    path = tmp_path / "skhw"
    path.mkdir()
    for name, content in FILES.items():
        (path / name).write_bytes(content)
    return path


@pytest.fixture
def server(data_directory):
    """Serve `data_directory` under /skhw/, a truncated response under /cut/, and other bytes under /wrong/."""

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            if not self.path.startswith(("/cut/", "/wrong/")):
                return super().send_head()
            self.send_response(200)
            self.send_header("Content-Length", "10" if self.path.startswith("/cut/") else "5")
            self.end_headers()
            return io.BytesIO(b"hello")

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=data_directory.parent)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_sparse_regression_follows_its_model():
    X, y, coef = make_sparse_regression(noise=3.0, random_state=0)
    assert X.shape == (500, 1000)
    assert coef.tolist() == [j / 100 for j in range(1, 101)] + [0] * 900
    assert_allclose([X.mean(), X.std()], [0, 1], atol=0.01)
    assert np.std(y - X @ coef) == pytest.approx(3, rel=0.1)
    assert_array_equal(make_sparse_regression(noise=3.0, random_state=0)[1], y)


def test_sparse_regression_with_no_signal_and_no_noise_is_zero():
    assert not make_sparse_regression(5, 3, 0, noise=0, random_state=0)[1].any()


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_samples", 0), ("n_features", 2.5), ("n_informative", 1001), ("noise", -1), ("noise", np.nan)],
)
def test_sparse_regression_names_a_bad_argument(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        make_sparse_regression(**{name: value})


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(TABLE, id="plain"),
        pytest.param(TABLE.replace(b"\n", b"\r\n"), id="CRLF"),
        pytest.param(TABLE.replace(b"\n", b"\r"), id="CR"),
        pytest.param(codecs.BOM_UTF8 + TABLE, id="byte-order mark"),
        pytest.param(TABLE.replace(b"\n", b"\n\n"), id="blank lines"),
        pytest.param(TABLE + b"\t\t\n", id="empty row"),
        pytest.param(TABLE.replace(b"\n", b"\t\n"), id="empty column"),
        pytest.param(TABLE.replace(b"\t", b" \t "), id="padded"),
        pytest.param(TABLE.replace(b"population", b'"population"'), id="quoted"),
        pytest.param(TABLE.replace(b"0.10", b"1E-1"), id="exponent"),
        pytest.param(TABLE.replace(b"\t", b","), id="commas"),
        pytest.param(TABLE.replace(b"\t", b";"), id="semicolons"),
        pytest.param(TABLE.replace(b"\t", b";").replace(b".", b","), id="decimal commas"),
        pytest.param(TABLE.upper(), id="upper case"),
        pytest.param(TABLE.lower(), id="lower case"),
        pytest.param(TABLE.replace(b"pctUrban", b"Pct Urban"), id="header in words"),
        pytest.param(TABLE.replace(b"-", "−".encode()), id="minus sign"),
        pytest.param(TABLE.replace(b"Urban\n", b"Urban\nrate\tsd\tsd\n"), id="units"),
        pytest.param(TABLE.rstrip(), id="no final newline"),
        pytest.param(TABLE.decode().encode("utf-16"), id="UTF-16"),
        pytest.param(b"Crime, by community\n\n" + TABLE, id="title"),
        pytest.param(pd.read_table(io.BytesIO(TABLE)).to_csv().encode(), id="row numbers"),
    ],
)
def test_crime_reads_the_same_however_it_was_saved(data_directory, content):
    (data_directory / "crime-train.txt").write_bytes(content)
    data = fetch_crime(data_home=data_directory)
    assert data.X_train.to_dict("list") == {"population": [-0.45, 0.1], "pctUrban": [1.85, -2.25]}
    assert data.y_train.to_dict() == {0: 0.67, 1: 0.43}
    assert data.X_test.to_numpy().tolist() == [[0.1, -2.25]]
    assert data.y_test.tolist() == [0.43]
    assert data.feature_names.tolist() == ["population", "pctUrban"]


def test_crime_finds_the_response_by_name(data_directory):
    for path in data_directory.glob("crime-*"):
        pd.read_table(path).iloc[:, ::-1].to_csv(path, sep="\t", index=False)
    data = fetch_crime(data_home=data_directory)
    assert data.y_train.tolist() == [0.67, 0.43]
    assert data.X_train.to_dict("list") == {"population": [-0.45, 0.1], "pctUrban": [1.85, -2.25]}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (TABLE, b"", "it is empty"),
        (TABLE, b"\t\t\n", "no header"),
        (b"pop", b"p\xf6p", "not text in UTF-8"),
        (b"0.43\t0.10\t-2.25\n", b"", "expected 2 rows under the header, found 1"),
        (b"1.85", b"1.8,5", "row 1 has '1.8,5' for pctUrban"),
        (b"0.10", b"", "row 2 has '' for population"),
        (b"0.10", b"inf", "row 2 has 'inf' for population"),
        (b"\t-2.25", b"", "row 2 has '' for pctUrban"),
        (b"\n0.", b"\n9\t0.", "3 fields in line 2, saw 4"),
        (b"Violent", b"Other", "column ViolentCrimesPerPop"),
        (b"pctUrban", b"population", "repeats the column population"),
        (b"pctUrban", b"urban", "has no column pctUrban"),
    ],
)
def test_crime_names_what_is_wrong_with_a_table(data_directory, old, new, cause):
    (data_directory / "crime-train.txt").write_bytes(TABLE.replace(old, new))
    with pytest.raises(ValueError, match=cause) as error:
        fetch_crime(data_home=data_directory)
    assert "crime-train.txt" in str(error.value)


@pytest.mark.parametrize(("start", "line_end"), [(b"", b"\n"), (codecs.BOM_UTF8, b"\r\n")])
def test_newsgroups_keep_rows_labels_and_words_aligned(data_directory, start, line_end):
    (data_directory / "news.vocab.txt").write_bytes(start + FILES["news.vocab.txt"].replace(b"\n", line_end))
    data = fetch_crypt_space(data_home=data_directory)
    assert data.feature_names.tolist() == WORDS
    assert_array_equal(data.X_train.toarray(), np.vstack([GROUPS["crypt"], GROUPS["space"]]))
    assert_array_equal(data.X_test.toarray(), np.vstack([GROUPS["crypt_test"], GROUPS["space_test"]]))
    assert data.y_train.tolist() == data.y_test.tolist() == [-1, -1, 1, 1]


def test_mnist_scales_pixels_and_keeps_the_chosen_digits(data_directory):
    assert fetch_mnist(data_home=data_directory).y_train.tolist() == [7, 0, 2, 7]
    data = fetch_mnist(digits={2, 7}, data_home=data_directory)
    pixels = np.arange(16).reshape(4, 4) / 15
    assert_allclose(data.X_train, pixels[[0, 2, 3]])
    assert_allclose(data.X_test, pixels[[2, 3]])
    assert (data.y_train.tolist(), data.y_test.tolist()) == ([7, 2, 7], [2, 7])


@pytest.mark.parametrize("rename", [str, str.upper, lambda name: name.replace("-idx", ".idx")])
def test_mnist_reads_the_same_after_gunzip(data_directory, rename):
    packed = fetch_mnist(data_home=data_directory)
    for path in list(data_directory.glob("*.gz")):
        path.with_name(rename(path.stem)).write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
    for name, array in fetch_mnist(data_home=data_directory).items():
        assert_array_equal(array, packed[name])


@pytest.mark.parametrize("digits", [2, (), (2, 10), "27", [2.5], [[2, 7]]])
def test_mnist_rejects_other_digits(data_directory, digits):
    with pytest.raises(ValueError, match="digits must list"):
        fetch_mnist(digits=digits, data_home=data_directory)


@pytest.mark.parametrize("name", FILES)
def test_a_file_truncated_anywhere_is_rejected(data_directory, name):
    """Truncation inside a text file's last value looks like a file saved without a final newline."""
    last_value = len(FILES[name].split()[-1]) if name.endswith(".txt") else 0
    for length in range(len(FILES[name]) - last_value):
        (data_directory / name).write_bytes(FILES[name][:length])
        with pytest.raises(ValueError, match=name):
            get_fetcher(name)(data_home=data_directory)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *((name, b"<html>Not found</html>\n") for name in FILES),
        ("crime-train.txt", FILES["crime-test.txt"]),
        ("crime-train.txt", FILES["train-images-idx3-ubyte.gz"]),
        ("news_crypt_space.mat", encode_mat({"crypt": GROUPS["crypt"]})),
        ("news_crypt_space.mat", encode_mat(GROUPS | {"space": GROUPS["space"].T})),
        ("news.vocab.txt", b"word\n" + FILES["news.vocab.txt"]),
        ("train-images-idx3-ubyte.gz", encode_idx(IMAGES.reshape(2, 2, 4))),
        ("train-labels-idx1-ubyte.gz", FILES["t10k-labels-idx1-ubyte.gz"]),
        ("train-labels-idx1-ubyte.gz", gzip.compress(gzip.decompress(encode_idx(LABELS))[:-1])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_named_and_never_replaced(data_directory, server, use_mirrors, tmp_path, name, content):
    use_mirrors(f"{server}/skhw/")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=name):
        get_fetcher(name)(data_home=tmp_path)
    assert (tmp_path / name).read_bytes() == content


def test_an_edited_file_is_read_and_never_replaced(server, use_mirrors, tmp_path):
    use_mirrors(f"{server}/skhw/")
    (tmp_path / "crime-train.txt").write_bytes(TABLE.replace(b"0.67", b"0.99"))
    assert fetch_crime(data_home=tmp_path).y_train[0] == 0.99


def test_downloads_skip_bad_mirrors_and_create_the_directory(server, use_mirrors, tmp_path):
    use_mirrors(*(f"{server}/{mirror}/" for mirror in ["missing", "cut", "wrong", "skhw"]))
    home = tmp_path / "new" / "directory"
    for fetch in (fetch_crime, fetch_crypt_space, fetch_mnist):
        fetch(data_home=str(home))
    assert {path.name: path.read_bytes() for path in home.iterdir()} == FILES


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
@pytest.mark.parametrize("umask", [0o002, 0o027])
def test_a_download_has_the_users_umask(server, use_mirrors, tmp_path, umask):
    use_mirrors(f"{server}/skhw/")
    before = os.umask(umask)
    try:
        fetch_crime(data_home=tmp_path / "new")
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("new/*")} == {0o666 & ~umask}


@pytest.mark.parametrize(("mirror", "cause"), [("missing", "404"), ("cut", "Incomplete"), ("wrong", "SHA256")])
def test_a_failed_download_leaves_no_file(server, use_mirrors, tmp_path, mirror, cause):
    use_mirrors(f"{server}/{mirror}/")
    with pytest.raises(OSError, match=f"{server}/{mirror}/crime-train.txt .*{cause}"):
        fetch_crime(data_home=tmp_path / "new")
    assert not list(tmp_path.glob("new/*"))


@pytest.mark.parametrize("silent", [False, True], ids=["refused", "never answered"])
def test_a_connection_error_names_the_directory_the_file_and_its_url(use_mirrors, tmp_path, monkeypatch, silent):
    monkeypatch.setattr(_newsgroups, "SOURCE", replace(_newsgroups.SOURCE, timeout_seconds=0.05))
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if silent:
            port.listen()
        mirror = f"http://127.0.0.1:{port.getsockname()[1]}/"
        use_mirrors(mirror)
        with pytest.raises(OSError, match=f"{mirror}news_crypt_space.mat") as error:
            fetch_crypt_space(data_home=tmp_path)
    assert f"news_crypt_space.mat is not in {tmp_path}" in str(error.value)


def test_the_directory_is_data_home_then_skhw_data_then_scikit_learns(data_directory, monkeypatch):
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(data_directory.parent))
    monkeypatch.setenv("SKHW_DATA", str(data_directory / "elsewhere"))
    assert len(fetch_crime(data_home=data_directory).y_train) == 2
    with pytest.raises(OSError, match="elsewhere"):
        fetch_crime()
    monkeypatch.delenv("SKHW_DATA")
    assert len(fetch_crime().y_train) == 2


def test_the_manual_lists_every_address_and_checksum():
    readme = (Path(__file__).parents[2] / "docs" / "datasets.md").read_text(encoding="utf-8")
    for source in SOURCES:
        assert all(mirror in readme for mirror in source.mirrors)
        assert all(f"`{name}` | `{checksum}`" in readme for name, checksum in source.sha256.items())


def test_real_crime(crime):
    assert (crime.X_train.shape, crime.y_train.shape) == ((1595, 95), (1595,))
    assert (crime.X_test.shape, crime.y_test.shape) == ((399, 95), (399,))
    assert (crime.y_train[0], crime.X_train["population"][0]) == (0.67, -0.45)
    features = pd.concat([crime.X_train, crime.X_test])
    assert_allclose(features.std(), 1, atol=0.01)


def test_real_mnist(mnist, mnist_2_7):
    assert (mnist.X_train.shape, mnist.X_test.shape) == ((60_000, 784), (10_000, 784))
    assert (mnist.X_train.dtype, mnist.X_train.min(), mnist.X_train.max()) == (np.float64, 0, 1)
    assert mnist.y_train[:5].tolist() == [5, 0, 4, 1, 9]
    assert (mnist_2_7.X_train.shape, mnist_2_7.X_test.shape) == ((12_223, 784), (2060, 784))
    assert set(mnist_2_7.y_train) == set(mnist_2_7.y_test) == {2, 7}


def test_real_newsgroups(news):
    assert (news.X_train.shape, news.X_test.shape) == ((1187, 61_188), (787, 61_188))
    assert (news.X_train.format, news.X_train.dtype) == ("csr", np.float64)
    assert np.count_nonzero(news.X_train.sum(axis=0)) == 17_635
    assert {"null", "nan"} < set(news.feature_names)
    signed_counts = news.y_train @ news.X_train
    assert news.feature_names[[signed_counts.argmin(), signed_counts.argmax()]].tolist() == ["key", "space"]


@pytest.mark.parametrize("name", ["train-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"])
def test_another_data_set_with_the_file_names_of_mnist_is_refused(data_directory, name):
    content = gzip.decompress(FILES[name])
    (data_directory / name).write_bytes(gzip.compress(content[:-1] + bytes([content[-1] ^ 1])))
    with pytest.raises(ValueError, match=f"{name}.*checksum is not MNIST's"):
        fetch_mnist(data_home=data_directory)
