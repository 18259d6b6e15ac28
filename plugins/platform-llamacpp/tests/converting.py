"""Makes GGUF files with llama.cpp's own converter, from the source that LLAMA_CPP_SOURCE names."""

import os
import runpy
import sys
from pathlib import Path
from unittest.mock import patch

SOURCE = Path(os.environ["LLAMA_CPP_SOURCE"])
sys.path[:0] = [str(SOURCE), str(SOURCE / "gguf-py")]


def run_script(name, *arguments):
    with patch.object(sys, "argv", [name, *map(str, arguments)]):
        runpy.run_path(str(SOURCE / name), run_name="__main__")


def convert(folder, target, *flags):
    run_script("convert_hf_to_gguf.py", folder, "--outfile", target, *flags)
    return target
