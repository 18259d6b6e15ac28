"""The settings. Flags, help, the YAML file, the environment and the reference page all derive from these."""

from socore._config.settings import EngineArgs, FrontendArgs, StructuredOutputsConfig, split_settings

__all__ = ["EngineArgs", "FrontendArgs", "StructuredOutputsConfig", "split_settings"]
