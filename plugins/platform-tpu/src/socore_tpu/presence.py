"""Whether there is a device, told from local files alone."""

import os
from importlib.util import find_spec
from pathlib import Path

_PCI_DEVICES = Path("/sys/bus/pci/devices")
_GOOGLE = "0x1ae0"
_CHIPS = {"0x0027", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"}  # v2 and v3, v4, v5p, v5e, v6e, 7x


def obstacle() -> str | None:
    if not find_spec("torch_xla"):
        return "torch-xla is not installed"
    if os.environ.get("PJRT_DEVICE", "TPU") != "TPU":
        return None
    if not _has_chip():
        return "no TPU is attached (PJRT_DEVICE=CPU runs on XLA's CPU device instead)"
    if not find_spec("libtpu") and "TPU_LIBRARY_PATH" not in os.environ:
        return "a TPU is attached, but libtpu is missing: install platform-tpu with its `libtpu` extra"
    return None


def _has_chip() -> bool:
    return any(
        vendor.read_text().strip() == _GOOGLE and vendor.with_name("device").read_text().strip() in _CHIPS
        for vendor in _PCI_DEVICES.glob("*/vendor")
    )
