"""Where weather comes from."""

from .models import Strict


class WeatherSettings(Strict):
    enabled: bool
    archive_url: str
    forecast_url: str
