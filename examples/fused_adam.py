"""A fused step of Adam, which updates float32 weights and moments in place from a bfloat16
gradient."""

import mathcheck


def definition(weights, mean, square, gradient, step):
    mean.copy_(0.9 * mean + 0.1 * gradient)
    square.copy_(0.999 * square + 0.001 * gradient**2)
    weights -= 1e-3 * (mean / (1 - 0.9**step)) / ((square / (1 - 0.999**step)).sqrt() + 1e-8)


def kernel(weights, mean, square, gradient, step):
    gradient = gradient.float()
    mean.lerp_(gradient, 0.1)
    square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
    below = (square.sqrt() / (1 - 0.999**step) ** 0.5).add_(1e-8)
    weights.addcdiv_(mean, below, value=-1e-3 / (1 - 0.9**step))


if __name__ == "__main__":
    inputs = {
        "weights": "n",
        "mean": "n",
        "square": "n: positive",
        "gradient": "n: bfloat16",
        "step": 10,
    }
    print(mathcheck.assert_correct(kernel, definition, inputs=inputs, framework="torch"))
