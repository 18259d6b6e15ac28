"""A checkpoint's config as transformers holds it."""

import json
from copy import deepcopy
from typing import Any

import transformers

from socore.platform import Checkpoint


def transformers_config(checkpoint: Checkpoint) -> Any:
    """It includes any `--hf-overrides`."""
    folder, given = checkpoint.folder, deepcopy(dict(checkpoint.config))
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=checkpoint.trust_remote_code)
    if given == json.loads((folder / "config.json").read_bytes()):
        return config
    family = given["model_type"]
    kind = type(config) if family == config.model_type else transformers.CONFIG_MAPPING[family]
    return kind.from_dict(given, name_or_path=str(folder))
