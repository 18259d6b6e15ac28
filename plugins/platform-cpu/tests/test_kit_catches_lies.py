"""The platform kit fails a platform that does not do what it says."""

import pytest
import torch
from attrs import evolve

from socore.platform import hookimpl
from socore.testing import load_plugin
from socore_cpu.runner import CpuRunner
from socore_cpu.testing.conformance import PlatformConformance, _Loaded
from socore_cpu.testing.tiny_models import TinyModel


class Faulty:
    """The cpu platform, with its inputs passed through `batch`, `masks` and `draw`."""

    def __init__(
        self,
        batch=lambda batch: batch,
        masks=lambda masks: masks,
        draw=lambda draw: draw,
        after=lambda handle: None,
        **settings,
    ):
        class Runner(CpuRunner):
            def forward(self, given):
                return super().forward(batch(given))

            def sample(self, handle, given, draws):
                picks = super().sample(
                    handle, None if given is None else masks(given), list(map(draw, draws))
                )
                with torch.inference_mode():
                    after(handle)
                return picks

        self._make = lambda checkpoint, args: Runner(checkpoint, evolve(args, **settings))

    @hookimpl
    def make_runner(self, checkpoint, args):
        return self._make(checkpoint, args)

    @hookimpl
    def supports_structured_output(self):
        return True


def ignoring(**defaults):
    return Faulty(draw=lambda draw: evolve(draw, **defaults))


def dropping_the_sign_bit(masks):
    return masks & 0x7FFFFFFF


LIES = {
    "masks": (Faulty(masks=lambda masks: None), "test_nothing_lifts_a_mask"),
    "sign bit": (Faulty(masks=dropping_the_sign_bit), "test_masks_come_before_log_probabilities"),
    "top_k": (ignoring(top_k=0), "test_random_draws"),
    "top_p": (ignoring(top_p=1.0), "test_random_draws"),
    "min_p": (ignoring(min_p=0.0), "test_random_draws"),
    "temperature": (ignoring(temperature=1.0), "test_random_draws"),
    "penalty": (ignoring(repetition_penalty=1.0), "test_penalty_comes_before_bias"),
    "token": (ignoring(token=None), "test_greedy_draws"),
    "resample": (Faulty(after=lambda handle: handle.mul_(0.5)), "test_sampling_again"),
    "context": (Faulty(max_model_len=None), "test_limits_follow_the_settings"),
    "tables": (
        Faulty(batch=lambda batch: evolve(batch, slots=batch.positions, block_tables=batch.block_tables * 0)),
        "test_sequences_share_a_prefix",
    ),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return TinyModel(tmp_path_factory.mktemp("llama"), "llama")


def run_kit_test(module, name, model):
    kit, plugin = PlatformConformance(), load_plugin(module)
    getattr(kit, name)(_Loaded(plugin, model, kit._make_runner(plugin, model.checkpoint)))


@pytest.mark.parametrize(("liar", "test"), LIES.values(), ids=LIES)
def test_the_kit_tells_a_liar_from_an_honest_platform(model, liar, test):
    run_kit_test(Faulty(), test, model)
    with pytest.raises(AssertionError):
        run_kit_test(liar, test, model)
