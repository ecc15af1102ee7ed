"""The download, against a server on this machine that holds a tiny set under MNIST's names."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from mathcheck.lessons import mnist
from mathcheck.lessons.errors import LessonError

LABELS = "t10k-labels-idx1-ubyte.gz"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MATHCHECK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def address(folder, cache, monkeypatch):
    checksums = {
        name: "md5:" + hashlib.md5((folder / name).read_bytes()).hexdigest()
        for name in mnist.CHECKSUMS
    }
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setattr(mnist, "ADDRESS", address)
        monkeypatch.setattr(mnist, "CHECKSUMS", checksums)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield address
        server.shutdown()


@pytest.mark.usefixtures("address")
def test_the_second_call_needs_no_server(folder):
    first = mnist.fetch_mnist()
    for path in folder.iterdir():
        path.unlink()
    assert first.name == "MNIST"
    assert (mnist.fetch_mnist().test.images == first.test.images).all()


@pytest.mark.usefixtures("address")
def test_a_damaged_copy_in_the_cache_is_replaced(folder, cache):
    mnist.fetch_mnist()
    (cache / LABELS).write_bytes(b"damaged")
    mnist.fetch_mnist()
    assert (cache / LABELS).read_bytes() == (folder / LABELS).read_bytes()


@pytest.mark.usefixtures("address")
def test_a_wrong_download_is_named_and_not_kept(folder, cache):
    (folder / LABELS).write_bytes((folder / LABELS).read_bytes()[:-1])
    with pytest.raises(LessonError, match=f"{LABELS}.*MD5"):
        mnist.fetch_mnist()
    assert not (cache / LABELS).exists()


def test_the_command_downloads_from_the_mirror_that_it_is_given(run, address):
    output = run("train", "--data", "mnist", "--mirror", address + "absent", status=2)
    assert f"cannot download {address}absent/train-images-idx3-ubyte.gz: 404" in output
    output = run("train", "--data", "mnist", "--mirror", address, "--epochs", 1)
    assert "MNIST, with 55 training, 5 held-out and 20 test images" in output
    assert "not MNIST" not in output
