"""Time the default `mathcheck train` run against the same in eager PyTorch, on one thread.

Usage: OPENBLAS_NUM_THREADS=1 python benchmarks/trainer_speed.py MNIST_FOLDER
"""

import time
from collections.abc import Callable
from statistics import fmean

import click
import numpy as np
import torch
import torch.nn.functional as F

from mathcheck.lessons.datasets import Dataset, Examples, read_folder
from mathcheck.lessons.setting import Setting
from mathcheck.lessons.trainer import train

LOSSES: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "quadratic": lambda logits, targets: F.mse_loss(logits.softmax(1), targets),
    "double_softmax": lambda logits, targets: F.cross_entropy(logits.softmax(1), targets),
    "cross_entropy": F.cross_entropy,
}


def tensors(examples: Examples) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.tensor(examples.images).flatten(1) / 255, torch.tensor(examples.labels).long()


def with_pytorch(data: Dataset, setting: Setting) -> list[float]:
    """Each cost's final accuracy, training one model after another."""
    (images, labels), (test_images, test_labels) = tensors(data.training), tensors(data.test)
    targets = F.one_hot(labels).float()

    def accuracy_by_epoch(cost: str, seed: int) -> list[float]:
        torch.manual_seed(seed)
        model = torch.nn.Linear(data.pixels, data.classes)
        for parameter in model.parameters():
            torch.nn.init.zeros_(parameter)
        optimiser = torch.optim.SGD(model.parameters(), lr=setting.learning_rate)
        accuracy = []
        for _ in range(setting.epochs):
            for batch in torch.randperm(len(images)).split(setting.batch_size):
                optimiser.zero_grad()
                LOSSES[cost](model(images[batch]), targets[batch]).backward()
                optimiser.step()
            with torch.no_grad():
                accuracy.append((model(test_images).argmax(1) == test_labels).float().mean().item())
        return accuracy

    seeds = range(setting.seeds)
    return [fmean(accuracy_by_epoch(cost, seed)[-1] for seed in seeds) for cost in setting.costs]


def with_mathcheck(data: Dataset, setting: Setting) -> list[float]:
    return [runs.accuracy[:, -1].mean() for runs in train(data, setting)]


@click.command(help=__doc__)
@click.argument("folder")
@click.option("--epochs", default=Setting.epochs)
def main(folder: str, epochs: int) -> None:
    torch.set_num_threads(1)
    data, setting = read_folder(folder), Setting(epochs=epochs)
    model_epochs = len(setting.costs) * setting.seeds * setting.epochs
    seconds = {}
    for name, trainer in ("PyTorch", with_pytorch), ("mathcheck", with_mathcheck):
        trainer(data, Setting(seeds=1, epochs=1))  # lazy imports and tables are not the run
        # Processor time, which counts every thread and leaves out other programs.
        start = time.process_time()
        accuracy = trainer(data, setting)
        seconds[name] = time.process_time() - start
        print(
            f"{name:10} {seconds[name]:5.1f} s, {1e3 * seconds[name] / model_epochs:4.0f} ms an "
            f"epoch and model; final accuracy {np.round(accuracy, 4)}"
        )
    print(f"mathcheck is {seconds['PyTorch'] / seconds['mathcheck']:.2f} times as fast")


if __name__ == "__main__":
    main()
