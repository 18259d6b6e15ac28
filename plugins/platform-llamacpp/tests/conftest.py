import pytest
from huggingface_hub import constants

from socore import EngineArgs
from socore._models.checkpoint import fetch_checkpoint
from tests.support import MODEL

from .converting import convert


@pytest.fixture(scope="session", autouse=True)
def _own_assets(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ASSETS_CACHE", folder := str(tmp_path_factory.mktemp("assets")))
        patch.setattr(constants, "HF_ASSETS_CACHE", folder)
        patch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", folder, raising=False)
        yield


@pytest.fixture(scope="session")
def original():
    return fetch_checkpoint(EngineArgs(model=MODEL)).folder


@pytest.fixture(scope="session")
def real_gguf(original, tmp_path_factory):
    """The test model in Q8_0, in three parts."""
    folder = tmp_path_factory.mktemp("real")
    convert(original, folder / "smol-Q8_0.gguf", "--outtype", "q8_0", "--split-max-tensors", 100)
    return folder / "smol-Q8_0-00001-of-00003.gguf"
