"""Check the cuda platform on random weights, with no downloads: parity, graphs against eager, and timings."""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from socore.platform import ConfigError
from socore_cuda import plugin
from socore_cuda.check.shapes import REHEARSAL, SHAPES


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m socore_cuda.check", description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES), help="the model sizes")
    parser.add_argument("--folder", help="where to write the weights for a while (16 GB for 8b)")
    parser.add_argument(
        "--rehearse", action="store_true", help="run on CPU tensors and a tiny model, and print no timing"
    )
    arguments = parser.parse_args(argv)
    if arguments.rehearse:
        os.environ["TRITON_INTERPRET"] = "1"  # read when triton is imported
    elif reason := plugin.unavailable(probe=True):
        print(f"These checks need a GPU: {reason}. --rehearse runs them on CPU tensors.", file=sys.stderr)
        return 2

    from socore_cuda.check.findings import examine
    from socore_cuda.device import Gpu, Rehearsal

    failed = False
    for shape in [REHEARSAL] if arguments.rehearse else [SHAPES[name] for name in arguments.shapes]:
        device = Rehearsal() if arguments.rehearse else Gpu()
        print(f"{shape.name} in {shape.dtype} on {device.name}", flush=True)
        try:
            with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
                for finding in examine(shape, device, Path(folder)):
                    if finding.timed and arguments.rehearse:
                        print(f"  {'ran':<8}{finding.name}", flush=True)
                        continue
                    verdict = "ok" if finding.met else "missed" if finding.timed else "FAILED"
                    print(f"  {verdict:<8}{finding.name}: {finding.detail}", flush=True)
                    failed |= verdict == "FAILED"
        except (ConfigError, OSError) as error:
            print(f"  {'FAILED':<8}{error}", flush=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
