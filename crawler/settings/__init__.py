"""Settings: the model, and how its layers are read and merged."""

from crawler.settings.loading import load_settings
from crawler.settings.model import DomainSettings, Settings

__all__ = ["DomainSettings", "Settings", "load_settings"]
