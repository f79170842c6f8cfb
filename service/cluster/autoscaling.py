"""The nodes that an autoscaler could add. Ray has no call for this, so we read the autoscaler's config."""

import os
from functools import cache
from pathlib import Path
from typing import Any

# Set for a Ray that evotune started, which never grows even on the head of one that does.
FIXED_SIZE = "EVOTUNE_FIXED_SIZE"

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
# KubeRay's "no limit" is two billion.
_MOST_NODES = 1000


@cache
def largest_cluster() -> list[dict[str, float]]:
    """Each node's resources at full size; nothing without an autoscaler. Call on the head."""
    config = {} if os.environ.get(FIXED_SIZE) else _launcher_config() or _kuberay_config()
    most = min(config.get("max_workers", _MOST_NODES), _MOST_NODES)
    return [
        group.get("resources") or {}
        for name, group in config.get("available_node_types", {}).items()
        for _ in range(min(group.get("max_workers", most), most) + (name == config.get("head_node_type")))
    ]


def _launcher_config() -> dict[str, Any]:
    from ruamel.yaml import YAML

    path = Path.home() / "ray_bootstrap_config.yaml"
    return YAML(typ="safe", pure=True).load(path) if path.is_file() else {}


def _kuberay_config() -> dict[str, Any]:
    name = os.environ.get("RAY_CLUSTER_NAME")
    if not (name and _POD_NAMESPACE.is_file()):
        return {}
    from ray.autoscaler._private.kuberay import autoscaling_config as kuberay

    try:
        producer = kuberay.AutoscalingConfigProducer(name, _POD_NAMESPACE.read_text().strip())
        cluster = producer.kubernetes_api_client.get(f"rayclusters/{name}")
    except OSError:
        return {}  # Only the head of an autoscaling cluster may read it.
    scales = cluster["spec"].get("enableInTreeAutoscaling")
    return kuberay._derive_autoscaling_config_from_ray_cr(cluster) if scales else {}
