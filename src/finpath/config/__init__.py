"""The user's settings, as pydantic models. Every default is defined here, once."""

from finpath.config.loading import load_config, parse_config
from finpath.config.model import Model
from finpath.config.settings import Config

__all__ = ["Config", "Model", "load_config", "parse_config"]
