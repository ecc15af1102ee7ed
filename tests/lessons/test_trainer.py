from dataclasses import replace

import numpy as np
import pytest
from scipy import special
from scipy.differentiate import jacobian

from mathcheck.lessons.datasets import read_folder
from mathcheck.lessons.errors import LessonError
from mathcheck.lessons.gradients import logit_gradients
from mathcheck.lessons.patterns import built_in
from mathcheck.lessons.setting import COSTS, Setting, Variant
from mathcheck.lessons.study import Study, study
from mathcheck.lessons.trainer import Runs, train
from mathcheck.lessons.verdicts import Spread, verdicts

# Each cost of one image, written without the reference. The classes lie along axis 0.
DEFINITIONS = {
    "quadratic": lambda z, t: ((t - special.softmax(z, 0)) ** 2).mean(0),
    "double_softmax": lambda z, t: -(t * special.log_softmax(special.softmax(z, 0), 0)).sum(0),
    "cross_entropy": lambda z, t: -(t * special.log_softmax(z, 0)).sum(0),
    "binary_cross_entropy": lambda z, t: (np.logaddexp(0, z) - t * z).sum(0),
}


@pytest.fixture(scope="module")
def patterns():
    return built_in()


@pytest.mark.parametrize("names", [list(COSTS), ["cross_entropy"], ["quadratic", "quadratic"]])
def test_each_gradient_is_the_derivative_of_its_cost(names):
    logits = np.random.default_rng(0).normal(size=(4, len(names), 1))
    target = np.eye(4)[2]
    gradients = logit_gradients([COSTS[name] for name in names], logits, target[:, None])
    for model, name in enumerate(names):

        def cost(z, name=name):
            return DEFINITIONS[name](z, target.reshape(-1, *[1] * (z.ndim - 1)))

        expected = jacobian(cost, logits[:, model, 0]).df
        np.testing.assert_allclose(gradients[:, model, 0], expected, rtol=1e-7)


def train_alone(data, variant, seed, epochs, batch_size):
    """One model, the textbook way; the test and held-out accuracy after each epoch."""
    rng = np.random.default_rng(seed)
    drawn = variant.init_scale * rng.standard_normal((data.classes, data.pixels + 1))
    weights, bias = drawn[:, :-1], drawn[:, -1:]

    def logits(images):
        return weights @ images.reshape(len(images), -1).T / 255 + bias

    for _ in range(epochs):
        order = rng.permutation(len(data.training))
        for batch in np.split(order, range(batch_size, len(order), batch_size)):
            images, targets = data.training.images[batch], np.eye(10)[data.training.labels[batch]]
            gradient = logit_gradients([COSTS[variant.cost]], logits(images)[:, None], targets.T)
            step = variant.learning_rate * gradient[:, 0] / len(batch)
            weights -= step @ images.reshape(len(batch), -1) / 255
            bias -= step.sum(axis=1, keepdims=True)
        yield [np.mean(logits(p.images).argmax(0) == p.labels) for p in (data.test, data.held_out)]


def test_models_trained_together_learn_as_they_do_alone(patterns):
    data = replace(patterns, training=patterns.training[:330], test=patterns.test[:1_100])
    variants = [Variant("quadratic", 1.5, 0.02), Variant("cross_entropy", 0.1, 0.3)]
    shares = []
    for runs in train(data, Setting(seeds=2, epochs=2, batch_size=100), shares.append, variants):
        for seed in range(2):
            together = np.column_stack([runs.accuracy[seed], runs.held_out_accuracy[seed]])
            assert together.tolist() == list(train_alone(data, runs.variant, seed, 2, 100))
    assert sum(shares) == pytest.approx(1)


def test_on_the_built_in_set_cross_entropy_beats_the_tutorials_bug_which_beats_quadratic(patterns):
    setting = Setting(seeds=3)
    quadratic, double_softmax, cross_entropy = (
        runs.epoch_reaching(setting.threshold) for runs in train(patterns, setting)
    )
    assert cross_entropy.max() < double_softmax.min()
    assert double_softmax.max() < quadratic.min()
    assert np.isfinite(quadratic).all()


def test_at_its_best_rate_quadratic_cost_falls_far_behind_only_from_a_saturated_start(patterns):
    result = study(patterns, Setting(costs=("quadratic", "cross_entropy"), seeds=2, epochs=4))

    def lead_of_cross_entropy(init_scale):
        quadratic, cross_entropy = result.best(init_scale)
        return cross_entropy.accuracy[:, -1].mean() - quadratic.accuracy[:, -1].mean()

    assert abs(lead_of_cross_entropy(0)) < 0.02
    assert lead_of_cross_entropy(3) > 0.2


def made_up(cost, accuracy, rate=1.0, held_out=0.0):
    return Runs(Variant(cost, rate, 0), np.array(accuracy), np.array([[held_out]]))


def test_the_test_images_have_no_say_in_the_best_rate():
    lucky, sound = made_up("a", [[0.9]], 1, held_out=0.5), made_up("a", [[0.1]], 2, held_out=0.6)
    assert Study((lucky, sound)).best(0)[0] is sound


def test_the_first_epoch_at_the_threshold_counts():
    runs = made_up("a", [[0.5, 0.9, 0.8], [0.95, 0.95, 0.95], [0.1, 0.2, 0.3]])
    assert runs.epoch_reaching(0.9).tolist() == [1, 0, np.inf]
    assert Spread.of(runs.epoch_reaching(0.9)) == Spread(median=1, low=0, high=np.inf)


@pytest.mark.parametrize(
    ("better", "worse", "faster", "higher"),
    [
        ([[0.9, 0.9], [0.9, 0.9]], [[0.1, 1.0], [0.1, 0.1]], True, False),
        ([[0.9, 0.9], [0.9, 0.9]], [[0.9, 0.9], [0.1, 0.9]], False, False),
        ([[0.1, 0.9], [0.1, 0.7]], [[0.1, 0.6], [0.1, 0.5]], False, True),
        ([[0.1, 0.8], [0.1, 0.6]], [[0.1, 0.7], [0.1, 0.5]], False, False),
    ],
)
def test_a_lead_is_clear_only_if_the_seeds_do_not_overlap(better, worse, faster, higher):
    (verdict,) = verdicts([made_up("worse", worse), made_up("better", better)], threshold=0.9)
    assert verdict.leader.cost == "better"
    assert (verdict.learns_faster, verdict.ends_higher) == (faster, higher)


def test_the_largest_rate_and_weights_do_not_overflow(folder):
    setting = Setting(tuple(COSTS), learning_rate=1e6, init_scale=1e6, seeds=1, epochs=2)
    assert all(runs.accuracy.any() for runs in study(read_folder(folder), setting).best(1e6))


@pytest.mark.parametrize("costs", [(), ("hinge",)])
def test_an_unknown_cost_is_refused(costs):
    with pytest.raises(LessonError, match="costs must be some of quadratic, "):
        Setting(costs)


def test_a_run_that_cannot_fit_in_memory_is_refused(patterns):
    variants = Setting().variants * 1_000
    with pytest.raises(LessonError, match="GB of memory"):
        train(patterns, Setting(seeds=1_000, batch_size=5_000), variants=variants)
