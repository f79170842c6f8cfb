import pytest
import requests
from ray._common.usage import usage_lib


def test_the_images_settings_leave_ray_nowhere_to_report(image_env, monkeypatch):
    for name in ("RAY_USAGE_STATS_ENABLED", "RAY_USAGE_STATS_REPORT_URL"):
        monkeypatch.setenv(name, image_env[name])
    assert not usage_lib.usage_stats_enabled()
    # Only prepared, never sent: the URL is refused before there is a host to look up.
    with pytest.raises(requests.exceptions.MissingSchema):
        requests.Request("POST", usage_lib._usage_stats_report_url()).prepare()
