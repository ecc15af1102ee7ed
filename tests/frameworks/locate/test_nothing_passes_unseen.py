"""`locate` judges all that the definition returns, and says what it could not judge."""

import copy
import ctypes
import json
import subprocess
import sys
import sysconfig

import pytest
import torch
import torch.nn.functional as F
from expecting import refused
from torch import nn
from transformers import DynamicCache, LlamaConfig, LlamaForCausalLM

import mathcheck
from mathcheck import locate
from mathcheck.reports.json import as_json

X = torch.randn(32, 16, generator=torch.Generator().manual_seed(0))


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def faults(*args, **kwargs):
    return [(each.module, each.law) for each in locate(*args, **kwargs).failures]


def layers():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 16), nn.LayerNorm(16), nn.SiLU())


def llama(**settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    return LlamaForCausalLM(
        LlamaConfig(vocab_size=50, num_hidden_layers=2, **sizes, **settings)
    ).eval()


IDS = {"input_ids": torch.arange(8)[None]}


# Masks


class Causal(nn.Module):
    def __init__(self, first_hidden=1, fill=lambda dtype: -torch.inf):
        super().__init__()
        self.attend = Apply(lambda x, mask: (x @ x.T / 16 + mask).softmax(-1) @ x)
        self.first_hidden, self.fill = first_hidden, fill

    def forward(self, x):
        mask = torch.full((len(x), len(x)), self.fill(x.dtype), dtype=x.dtype)
        return self.attend(x, mask.triu(self.first_hidden))


FILLS = {
    "-inf": lambda dtype: -torch.inf,
    "lowest": lambda dtype: torch.finfo(dtype).min,
    "-1e4": lambda dtype: -1e4,
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("fill", FILLS.values(), ids=FILLS)
def test_a_mask_that_leaks_is_blamed_on_the_module_that_built_it(fill, dtype):
    definition, args = Causal(1, fill), (X.to(dtype),)
    for first_hidden in (2, 99):
        report = locate(Causal(first_hidden, fill), definition, args)
        assert [each.module for each in report.failures] == [""]
        assert "the argument" in report.failures[0].detail
    assert all(locate(Causal(1, other), definition, args).ok for other in FILLS.values())


@pytest.mark.parametrize(("fill", "is_sound"), [(-1e9, True), (-1e4, False), (0, False)])
def test_a_mask_in_the_final_result_is_judged_as_compare_judges_it(fill, is_sound):
    def banning(value):
        return Apply(lambda x: x.masked_fill(torch.arange(16) > 11, value))

    assert locate(banning(fill), banning(-torch.inf), (X,)).ok == is_sound
    assert mathcheck.compare(banning(fill), banning(-torch.inf), [X], effort=0.1).ok == is_sound


def test_a_language_model_with_no_causal_mask_fails():
    model, definition = (llama(attn_implementation="eager") for _ in range(2))
    forward = model.model.forward
    unmasked = torch.zeros(1, 1, 8, 8)
    model.model.forward = lambda **kwargs: forward(**kwargs | {"attention_mask": unmasked})
    assert faults(model, definition, kwargs=IDS) == [("model", "makes_the_same_choices")]


# What is returned


def returning(**changes):
    def forward(x):
        results = {"y": x.tanh(), "loss": x.square().mean(), "count": len(x), "kind": "dense"}
        results |= {"mean": x.abs().mean().item(), "array": x[0].argsort().tolist()}
        return results | {key: change(results[key]) for key, change in changes.items()}

    return Apply(forward)


@pytest.mark.parametrize(
    ("changes", "law"),
    [
        ({"loss": lambda loss: None}, "returns_what_the_definition_does"),
        ({"loss": lambda loss: loss.expand(2)}, "returns_what_the_definition_does"),
        ({"y": lambda y: y.reshape(2, 16, 16)}, "returns_what_the_definition_does"),
        ({"kind": str.upper}, "returns_what_the_definition_does"),
        ({"count": lambda count: count - 1}, "makes_the_same_choices"),
        ({"array": lambda array: array[::-1]}, "makes_the_same_choices"),
        ({"mean": lambda mean: mean * 1.01}, "has_the_right_formula"),
    ],
    ids=["missing", "longer", "reshaped", "text", "a whole number", "a list", "a float"],
)
def test_everything_that_the_definition_returns_is_judged(changes, law):
    definition = returning()
    assert locate(returning(), definition, (X,)).ok
    (failure,) = locate(returning(**changes), definition, (X,)).failures
    assert (failure.module, failure.law) == ("", law)
    with pytest.raises(AssertionError, match=law):
        exec(failure.reproducer, {"model": returning(**changes), "definition": definition})
    exec(failure.reproducer, {"model": returning(), "definition": definition})


def test_a_result_in_float8_is_judged():
    def stored(scale):
        return Apply(lambda x: (x, (x * scale).to(torch.float8_e4m3fn)))

    assert locate(stored(1.001), stored(1), (X,)).ok
    assert faults(stored(2), stored(1), (X,)) == [("", "makes_the_same_choices")]


def test_a_float32_result_is_held_to_float32():
    wide, narrow = (
        Apply(lambda x: x.float().log_softmax(-1)),
        Apply(lambda x: x.log_softmax(-1).float()),
    )
    args = (X.bfloat16(),)
    assert faults(narrow, wide, args) == [("", "is_as_accurate_as_plain_code")]
    assert locate(narrow, copy.deepcopy(narrow), args).ok
    assert locate(
        Apply(lambda x: (x @ x.T).float()), Apply(lambda x: x.float() @ x.float().T), args
    ).ok


@pytest.mark.parametrize("gradients", [False, True])
def test_hidden_states_pass_and_leave_no_hooks(gradients):
    model, definition, kwargs = llama(), llama(), IDS | {"output_hidden_states": True}
    assert locate(model, definition, kwargs=kwargs, gradients=gradients).ok
    assert not any(part._forward_hooks for each in (model, definition) for part in each.modules())
    assert len(model(**kwargs).hidden_states) == 3


def test_a_layers_fault_is_not_blamed_again_on_the_hidden_states():
    model = llama()
    model.model.layers[0].register_forward_hook(lambda module, args, result: 1.1 * result)
    found = faults(model, llama(), kwargs=IDS | {"output_hidden_states": True})
    assert found == [("model.layers.0", "has_the_right_formula")]


def test_a_returned_cache_is_blamed_on_the_module_that_wrote_it():
    def spoil(module, args, kwargs, result):
        layer = next(each for each in kwargs.values() if isinstance(each, DynamicCache)).layers[0]
        layer.keys = layer.keys.roll(1, -2)

    model = llama()
    model.model.layers[0].self_attn.register_forward_hook(spoil, with_kwargs=True)
    (failure,) = locate(model, llama(), kwargs=IDS | {"use_cache": True}).failures
    assert failure.module == "model.layers.0.self_attn"
    assert "].layers[0].keys" in failure.detail


class Cache:
    def __init__(self, x):
        self.itself, self.keys = self, x


class PackedCache:
    def __init__(self, x):
        self.both = torch.stack([x, x])


def test_a_cache_of_another_class_is_judged_only_if_it_is_laid_out_alike():
    definition = Apply(lambda x: (x, Cache(x)))
    assert locate(Apply(lambda x: (x, type("Own", (Cache,), {})(x))), definition, (X,)).ok
    with refused("PackedCache that is not laid out as the definition's Cache"):
        locate(Apply(lambda x: (x, PackedCache(x))), definition, (X,))


def test_a_cache_that_was_passed_in_and_written_in_place_passes():
    def step(x, cache):
        cache.keys[:4] = x[:4].tanh()
        return x, cache

    args = X.bfloat16(), Cache(torch.zeros(8, 16).bfloat16())
    assert locate(Apply(step), Apply(step), args).ok


# The final result


def test_a_report_gives_the_final_error_beside_plain_codes():
    report = locate(layers().bfloat16(), layers(), (X.bfloat16(),))
    error = json.loads(as_json(report))["verdicts"][0]["final_error"]
    assert 1e-3 < error["rms"] == error["plain_rms"] < 1e-2
    assert "in the end  the result has an RMS error of 0." in str(report)


def foreign(function):
    def kernel(x):
        x.data_ptr()
        return function(x)

    return Apply(kernel)


def test_a_final_result_that_is_far_off_fails_though_no_module_does():
    model, definition = layers(), layers()
    model[2], definition[2] = nn.Tanh(), foreign(F.silu)
    assert faults(model, definition, (X,)) == [("", "is_accurate_in_the_end")]


# Two models that are one


def test_models_that_share_all_their_layers_are_refused():
    definition = layers()
    for model in (copy.copy(definition), nn.Sequential(*definition)):
        with refused("copy.deepcopy"):
            locate(model, definition, (X,))


def test_the_layers_that_they_share_are_listed():
    definition = layers()
    report = locate(nn.Sequential(*definition[:2], Apply(F.silu)), definition, (X,))
    assert report.ok
    assert (
        "not checked: the formula of 0, 1: the definition holds the very same module"
        in report.notes
    )


@pytest.mark.parametrize(
    "kernel",
    [foreign(F.silu), Apply(lambda x: F.silu(torch.from_numpy(x.numpy())))],
    ids=["by address", "through NumPy"],
)
def test_a_definition_that_calls_a_foreign_kernel_is_named(kernel):
    model, definition = layers(), layers()
    model[2], definition[2] = kernel, copy.deepcopy(kernel)
    assert "the definition calls a kernel outside PyTorch" in " ".join(
        locate(model, definition, (X,)).notes
    )


# Gradients


def test_a_weight_that_only_the_model_has_frozen_is_no_pass():
    model, definition = layers(), layers()
    model[1].weight.requires_grad_(False)
    assert locate(model, definition, (X,)).ok
    with refused("the gradients of 1.weight"):
        locate(model, definition, (X,), gradients=True)
    definition[1].weight.requires_grad_(False)
    assert locate(model, definition, (X,), gradients=True).ok


def test_the_gradient_of_a_renamed_weight_is_judged():
    class Renamed(nn.Module):
        def __init__(self, norm, leak):
            super().__init__()
            self.gain, self.shift, self.leak = norm.weight, norm.bias, leak

        def forward(self, x):
            gain = self.gain + self.leak * (self.gain - self.gain.detach())
            return F.layer_norm(x, (16,), gain, self.shift)

    for leak, found in ((0, []), (1, [("1", "gradient_has_the_right_formula")])):
        model = layers()
        model[1] = Renamed(model[1], leak)
        assert faults(model, layers(), (X,), gradients=True) == found


# Float64


class Scarce(torch.overrides.TorchFunctionMode):
    """Memory runs out for one op in float64."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is F.silu and args[0].element_size() == 8:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory: 8 doubles")
        return func(*args, **kwargs or {})


def test_no_narrower_run_stands_for_the_truth_once_memory_has_run_out():
    with Scarce(), refused("Memory ran out while running the definition in float64"):
        locate(layers(), layers(), (X,))


EXTENSION = """
#include <Python.h>
static PyObject *seen;
static PyObject *kernel(PyObject *self, PyObject *x) {
    PyList_Append(seen, x);
    return Py_NewRef(x);
}
static PyMethodDef methods[] = {{"kernel", kernel, METH_O, 0}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "extension", 0, -1, methods};
PyMODINIT_FUNC PyInit_extension(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddObjectRef(made, "seen", seen = PyList_New(0));
    return made;
}
"""


def test_a_c_extension_never_gets_float64(tmp_path, monkeypatch):
    (tmp_path / "extension.c").write_text(EXTENSION)
    include = f"-I{sysconfig.get_path('include')}"
    subprocess.run(
        ["cc", "-shared", "-fPIC", include, "extension.c", "-o", "extension.so"],
        cwd=tmp_path,
        check=True,
    )
    monkeypatch.syspath_prepend(tmp_path)
    import extension

    def with_a_fallback(x):
        try:
            return extension.kernel(x)
        except Exception:
            return extension.kernel(x)

    def pair():
        return nn.Sequential(Apply(with_a_fallback), nn.SiLU(), Apply(extension.kernel))

    before = sys.getprofile()
    report = locate(pair(), pair(), (X,))
    assert "0, 2, since in float64 the definition calls a kernel outside" in " ".join(report.notes)
    assert {each.dtype for each in extension.seen} == {torch.float32}
    assert sys.getprofile() is before


def test_nor_does_ctypes_through_a_definitions_array():
    sizes = set()

    def kernel(x):
        array = x.numpy()
        array.ctypes.data_as(ctypes.c_void_p)
        sizes.add(array.itemsize)
        return x

    locate(*(nn.Sequential(Apply(kernel), nn.SiLU()) for _ in range(2)), (X,))
    assert sizes == {4}


class Quantised(torch.Tensor):
    """It poses as a float32 tensor, as torchao's weights do."""

    @staticmethod
    def __new__(cls, shape):
        return torch.Tensor._make_wrapper_subclass(cls, shape)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if func is not torch.ops.aten.detach.default:
            raise NotImplementedError(func)
        return cls(args[0].shape)


def test_quantised_weights_are_refused_in_plain_words():
    model = layers()
    model[0].weight = nn.Parameter(Quantised((16, 16)), requires_grad=False)
    with refused("0.weight, of class Quantised"):
        locate(model, layers(), (X,))
    with refused("0.weight, of class Quantised"):
        mathcheck.compare(model, layers(), [X])


# Saved inputs


def test_plain_tensors_load_without_pickle_and_a_cache_with_it():
    (plain,) = locate(nn.Tanh(), nn.SiLU(), (X,)).failures
    assert "weights_only=True" in plain.reproducer
    model, definition = (Apply(lambda x, cache, f=f: f(x)) for f in (torch.tanh, F.silu))
    (cached,) = locate(model, definition, (X, range(3))).failures
    assert "weights_only=False" in cached.reproducer


def test_inputs_that_the_first_release_saved_still_open(tmp_path):
    calls = [([X], {})]
    saved = {"calls": (calls, calls), "gradients": False, "autocast": None, "examples": [X]}
    torch.save(saved, tmp_path / "inputs-1.pt")
    loaded = torch.load(tmp_path / "inputs-1.pt", weights_only=False)
    assert mathcheck.replay_module(nn.SiLU(), nn.SiLU(), loaded).ok
    with pytest.raises(AssertionError, match="has_the_right_formula"):
        mathcheck.replay_module(nn.Tanh(), nn.SiLU(), loaded)


def test_an_encoders_padding_excuses_no_token_of_a_decoder_that_has_no_mask():
    class Stack(nn.Module):
        def forward(self, x, attention_mask=None, encoder_attention_mask=None):
            return x.tanh()

    class Translator(nn.Module):
        def __init__(self, last):
            super().__init__()
            self.encoder, self.decoder, self.last = Stack(), Stack(), last

        def forward(self, x, attention_mask):
            memory = self.encoder(x, attention_mask=attention_mask)
            y = self.decoder(x + memory[:, :1], encoder_attention_mask=attention_mask)
            return y * torch.tensor([1, 1, 1, self.last])[:, None]

    args = X.reshape(8, 4, 16), torch.tensor([[1, 1, 1, 0]] * 8)
    assert faults(Translator(2.0), Translator(1.0), args) == [("", "has_the_right_formula")]
