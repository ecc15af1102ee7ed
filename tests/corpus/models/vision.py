"""A residual convolutional network with batch norms, and a vision transformer."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from transformers import ViTConfig, ViTModel

from corpus.models.attention import sdpa
from corpus.models.feed_forward import unchanged
from corpus.models.labels import as_forward, faulty, sound


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        y += x
        return self.relu(y)


class ResNet(nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, width, 3, padding=1), nn.BatchNorm2d(width)
        self.pool, self.norm = nn.AvgPool2d(3, 2, 1), nn.GroupNorm(4, width)
        self.blocks, self.head = nn.Sequential(Block(width), Block(width)), nn.Linear(width, 10)

    def forward(self, x):
        x = self.pool(F.relu(self.bn1(self.conv1(x))))
        return self.head(self.norm(self.blocks(x)).mean((2, 3)))


@torch.no_grad()
def resnet():
    model = ResNet()
    for norm in (each for each in model.modules() if isinstance(each, nn.BatchNorm2d)):
        norm.running_mean.normal_(0, 0.3)
        norm.running_var.uniform_(0.1, 1)
        norm.weight.uniform_(0.5, 1.5)
        norm.bias.normal_(0, 0.2)
    return model, {"x": torch.randn(4, 3, 24, 24)}


def vit():
    config = ViTConfig(
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=128,
        image_size=32,
        patch_size=4,
        attn_implementation="eager",
    )
    model = ViTModel(config)
    with torch.no_grad():
        for parameter in (each for each in model.parameters() if each.ndim == 2):
            parameter.normal_(0, parameter.shape[1] ** -0.5)
    return model, {"pixel_values": torch.randn(2, 3, 32, 32)}


def larger_eps(norm):
    """The norm uses eps 1e-3."""
    norm.eps = 1e-3


def reflected_padding(conv):
    """The convolution reflects its border, where it should pad with zeros."""
    conv.padding_mode = "reflect"


def padding_not_counted(pool):
    """Average pooling leaves the padding out of its count."""
    pool.count_include_pad = False


def batch_statistics(norm):
    """The batch norm is left in training mode."""
    norm.train()


def flipped_kernel(conv):
    """The weights were loaded upside down."""
    conv.weight.data = conv.weight.data.flip(2)


def folded_batch_norms(block):
    """Each batch norm is folded into the convolution before it."""
    for conv, norm in (("conv1", "bn1"), ("conv2", "bn2")):
        if hasattr(block, conv):
            setattr(block, conv, fuse_conv_bn_eval(getattr(block, conv), getattr(block, norm)))
            setattr(block, norm, nn.Identity())


def all_folded(model):
    """Every batch norm is folded, also the one in the model's own code."""
    for each in (model, *model.blocks):
        folded_batch_norms(each)


def folded_without_mean(block):
    """The fold forgets the running mean."""
    block.bn2.running_mean.zero_()
    folded_batch_norms(block)


def channels_last(model):
    """The weights lie in memory with their channels last."""
    model.to(memory_format=torch.channels_last)


@as_forward
def batch_norm_by_hand(self, x):
    """The batch norm is a scale and a shift in the model's dtype."""
    scale = self.weight * torch.rsqrt(self.running_var + self.eps)
    return (x - self.running_mean[:, None, None]) * scale[:, None, None] + self.bias[:, None, None]


@as_forward
def unfolded_convolution(self, x):
    """The convolution is a matrix product over patches."""
    patches = F.unfold(x, self.kernel_size, padding=self.padding)
    return (self.weight.flatten(1) @ patches + self.bias[:, None]).unflatten(-1, x.shape[2:])


def overwrites_its_input(conv):
    """The convolution uses its input as scratch space, though the residual path needs that."""
    conv.register_forward_hook(lambda module, args, result: (args[0].mul_(0.5), result)[1])


@as_forward
def detached_skip(self, x):
    """No gradient flows along the residual path."""
    return self.relu(self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))) + x.detach())


@as_forward
def sigmoid_gelu(self, x):
    """The sigmoid approximation stands in for GELU."""
    return x * torch.sigmoid(1.702 * x)


CASES = [
    faulty(resnet, "bfloat16", larger_eps, "blocks.1.bn1"),
    faulty(resnet, "float16", larger_eps, "norm", slow=True),
    faulty(resnet, "bfloat16", reflected_padding, "blocks.0.conv2"),
    faulty(resnet, "autocast", padding_not_counted, "pool"),
    faulty(resnet, "float32", batch_statistics, "blocks.0.bn2"),
    faulty(resnet, "bfloat16", flipped_kernel, "blocks.1.conv1"),
    faulty(resnet, "bfloat16", folded_without_mean, "blocks.1"),
    faulty(resnet, "float16", folded_without_mean, "blocks.0", "blocks.1"),
    faulty(resnet, "bfloat16", overwrites_its_input, "blocks.0.conv1"),
    faulty(resnet, "bfloat16", detached_skip, "blocks.1", gradients=True),
    faulty(vit, "bfloat16", sigmoid_gelu, "layers.1.mlp.activation_fn"),
    faulty(vit, "autocast", larger_eps, "layers.0.layernorm_after"),
    sound(resnet, "bfloat16", all_folded),
    sound(resnet, "float32", all_folded, slow=True),
    sound(resnet, "float16", folded_batch_norms, ("blocks.0", "blocks.1"), gradients=True),
    sound(resnet, "bfloat16", channels_last, gradients=True),
    sound(resnet, "bfloat16", batch_norm_by_hand, ("bn1", "bn2")),
    sound(resnet, "bfloat16", unfolded_convolution, ("conv1", "conv2"), gradients=True, slow=True),
    sound(resnet, "bfloat16", unchanged, alone=True),
    sound(vit, "autocast", sdpa, gradients=True),
    sound(vit, "float16", sdpa, alone=True, slow=True),
]
