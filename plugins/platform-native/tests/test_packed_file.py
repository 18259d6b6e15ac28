"""Packed weights are kept on disk, and used only while they are whole and current."""

import os
import shutil

import pytest
from attrs import evolve
from safetensors.numpy import load_file, save_file

from socore.platform import Draw, EngineArgs
from socore.testing import Chunk, make_batch
from socore_native import library, packed_file
from socore_native.packing import Packer
from socore_native.runner import NativeRunner
from socore_native.toolkit.spec import DecoderSpec


@pytest.fixture
def checkpoint(tiny, tmp_path):
    original = tiny("llama").checkpoint
    return evolve(original, folder=shutil.copytree(original.folder, tmp_path / "model"))


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Gives a model's log-probabilities, and whether it had to be packed."""
    monkeypatch.setattr(packed_file, "_LEAST_PARAMETERS", 0)
    packings, matrix = [], Packer.matrix
    monkeypatch.setattr(Packer, "matrix", lambda *arguments: packings.append(1) or matrix(*arguments))
    kernels = library.load(library.FOLDER / f"{library.choose('auto')}.so")

    def start(checkpoint, **settings):
        packings.clear()
        args = EngineArgs(kv_cache_memory_bytes=2**22, download_dir=str(tmp_path / "cache"), **settings)
        runner = NativeRunner(DecoderSpec.from_checkpoint(checkpoint), args, kernels, 1, keep_packed=True)
        handle = runner.forward(make_batch([Chunk([5, 6, 7], [0])], 16))
        picks = [runner.sample(handle, None, [draw]) for draw in (Draw(), Draw(logprobs=20))]
        runner.close()
        return picks, bool(packings)

    return start


def kept(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_second_start_packs_nothing_and_answers_alike(start, checkpoint):
    (wide, _), (narrow, packed) = start(checkpoint), start(checkpoint, quantization="int8")
    assert packed
    assert wide != narrow
    assert start(checkpoint) == (wide, False)
    assert start(checkpoint, quantization="int8") == (narrow, False)


def test_weights_that_change_under_one_name_size_and_date_are_packed_again(start, checkpoint, tmp_path):
    before, _ = start(checkpoint)
    for path in checkpoint.folder.glob("*.safetensors"):
        status = path.stat()
        save_file({name: -tensor for name, tensor in load_file(path).items()}, path, {"format": "pt"})
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    after, packed = start(checkpoint)
    assert packed
    assert after != before
    assert len(kept(tmp_path)) == 1


@pytest.mark.parametrize("share", [0, 0.0001, 0.5, 0.99999])
@pytest.mark.parametrize("cut", [False, True])
def test_a_damaged_file_is_replaced(start, checkpoint, tmp_path, share, cut):
    picks, _ = start(checkpoint)
    (path,) = kept(tmp_path)
    data = bytearray(path.read_bytes())
    data[at := int(share * len(data))] ^= 1
    path.write_bytes(data[:at] if cut else data)
    assert [start(checkpoint), start(checkpoint)] == [(picks, True), (picks, False)]


def test_a_cache_that_cannot_be_written_stops_nothing(start, checkpoint, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert start(checkpoint) == start(checkpoint)


def test_files_that_have_long_been_unused_are_deleted(start, checkpoint, tmp_path):
    start(checkpoint)
    (old,) = kept(tmp_path)
    os.utime(old, (0, 0))
    start(checkpoint, quantization="int8")
    assert len(kept(tmp_path)) == 1
    assert not old.exists()


def test_what_else_lies_in_the_folder_is_left_alone(start, checkpoint, tmp_path):
    start(checkpoint)
    (own,) = kept(tmp_path)
    (notes := own.with_name("notes.txt")).write_text("mine")
    (folder := own.with_name("older")).mkdir()
    for path in (notes, folder):
        os.utime(path, (0, 0))
    assert [start(checkpoint, quantization="int8")[1] for _ in range(2)] == [True, False]
    assert notes.exists()
