"""Downloading MNIST, by Yann LeCun, Corinna Cortes and Christopher J. C. Burges (CC BY-SA 3.0)."""

from dataclasses import replace

import pooch

from .datasets import Dataset, read_folder
from .errors import LessonError

ADDRESS = "https://ossci-datasets.s3.amazonaws.com/mnist/"
CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}


def fetch_mnist(mirror: str | None = None) -> Dataset:
    """MNIST from the user's cache, or from $MATHCHECK_CACHE, downloading what is not there."""
    store = pooch.create(
        path=pooch.os_cache("mathcheck"),
        env="MATHCHECK_CACHE",
        base_url=mirror or ADDRESS,
        registry=CHECKSUMS,
    )
    for name in CHECKSUMS:
        try:
            store.fetch(name)
        except (OSError, ValueError) as error:  # pooch reports a wrong checksum as a ValueError
            raise LessonError(f"cannot download {store.get_url(name)}: {error}") from error
    return replace(read_folder(store.abspath), name="MNIST")
