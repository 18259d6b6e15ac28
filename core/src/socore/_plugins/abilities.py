"""Finding the platform for a model. Each is offered only what its declared abilities cover."""

import logging

from attrs import evolve

from socore._config import EngineArgs
from socore._errors import ConfigError
from socore._plugins.options import read_options
from socore._plugins.registry import Plugin, Registry
from socore._plugins.runner import Checkpoint, Runner
from socore._plugins.toolkits import INSTALL_CPU, has_cpu_platform

logger = logging.getLogger("socore.plugins")


def load_runner(registry: Registry, checkpoint: Checkpoint, args: EngineArgs) -> tuple[Plugin, Runner]:
    """Load the model on the first platform that takes it."""
    needed = [name for name in (stored_quantization(checkpoint), "lora" if args.lora_modules else "") if name]
    tried = []
    for platform in registry.choose_platforms(args):
        abilities = platform.description.abilities
        if missing := " or ".join(name for name in needed if name not in abilities):
            logger.info("Passing over the platform %s: it does not declare %s.", platform.name, missing)
            tried.append(f"{platform.name}, which does not declare {missing}")
            continue
        offered = evolve(checkpoint, abilities=abilities)
        options = read_options(platform, args.platform_options.get(platform.name, {}))
        runner = platform.call("make_runner", checkpoint=offered, args=args, options=options)
        if runner is not None:
            return platform, runner
        tried.append(platform.name)
    remedy = "`core plugins list` shows the platforms, and --platform chooses one."
    if not stored_quantization(checkpoint) and not has_cpu_platform():
        remedy = f"The cpu platform runs most models. {INSTALL_CPU}"
    names = "; ".join(tried) or "none"
    raise ConfigError(f"No platform runs {checkpoint.name} with these settings (tried: {names}). {remedy}")


def stored_quantization(checkpoint: Checkpoint) -> str | None:
    """The ability that reading the weights needs, if they are stored quantized."""
    if not (about := checkpoint.config.get("quantization_config")):
        return None
    method = about.get("quant_method") if isinstance(about, dict) else None
    return f"stored:{method or 'unknown'}"
