import pytest
import tensorflow as tf
from evotune.service.model import load_model

BOTH = ["gpu0", "gpu1"]


@pytest.mark.parametrize(
    ("state", "visible"),
    [
        ({}, []),
        ({"running": True}, BOTH),
        ({"growth": True}, BOTH),
        ({"limits": ["1 GB"]}, BOTH),
        ({"visible": ["gpu1"]}, ["gpu1"]),
    ],
)
def test_loading_hides_gpus_unless_the_process_has_set_one_up(paper, monkeypatch, state, visible):
    state = {"visible": BOTH} | state

    def set_visible(devices, kind):
        if state.get("running"):
            raise RuntimeError("Visible devices cannot be modified after being initialized")
        state["visible"] = devices

    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: BOTH)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: state["visible"])
    monkeypatch.setattr(tf.config, "set_visible_devices", set_visible)
    monkeypatch.setattr(tf.config, "get_logical_device_configuration", lambda gpu: state.get("limits"))
    monkeypatch.setattr(tf.config.experimental, "get_memory_growth", lambda gpu: state.get("growth"))
    load_model(paper.files["model.npz"])
    assert state["visible"] == visible
