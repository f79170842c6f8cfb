"""The nodes that an autoscaler could add. Ray has no call for this, so we read the autoscaler's config."""

import math
import os
from functools import cache
from pathlib import Path
from typing import Any

# Set for a Ray that evotune started, which never grows even on the head of one that does.
FIXED_SIZE = "EVOTUNE_FIXED_SIZE"

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# KubeRay's "no limit" is two billion.
_MAX_NODES = 1000


@cache
def largest_cluster() -> list[dict[str, float]]:
    """Each node's resources at full size; nothing without an autoscaler. Call on the head."""
    config = {} if os.environ.get(FIXED_SIZE) else _launcher_config() or _kuberay_config()
    most = min(config.get("max_workers", _MAX_NODES), _MAX_NODES)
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
    """The RayCluster resource, in the launcher's terms."""
    import requests

    name, host = os.environ.get("RAY_CLUSTER_NAME"), os.environ.get("KUBERNETES_SERVICE_HOST")
    if not (name and host and (_SERVICE_ACCOUNT / "token").is_file()):
        return {}
    namespace, token = ((_SERVICE_ACCOUNT / file).read_text().strip() for file in ("namespace", "token"))
    server = f"{f'[{host}]' if ':' in host else host}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}"
    try:
        response = requests.get(
            f"https://{server}/apis/ray.io/v1/namespaces/{namespace}/rayclusters/{name}",
            headers={"Authorization": f"Bearer {token}"},
            verify=str(_SERVICE_ACCOUNT / "ca.crt"),
            timeout=10,
        )
        response.raise_for_status()
    except OSError:
        return {}  # Only the head of an autoscaling cluster may read it.
    spec = response.json()["spec"]
    if not spec.get("enableInTreeAutoscaling"):
        return {}
    types = {"": {"resources": _pod_resources(spec["headGroupSpec"]), "max_workers": 0}}
    for group in spec.get("workerGroupSpecs", []):
        pods = group.get("maxReplicas", _MAX_NODES) * group.get("numOfHosts", 1)
        types[group["groupName"]] = {"resources": _pod_resources(group), "max_workers": pods}
    return {"available_node_types": types, "head_node_type": ""}


def _pod_resources(group: dict[str, Any]) -> dict[str, float]:
    """As KubeRay reads them: from Ray's options, else the group's resources, else its first container's."""
    options, stated = group.get("rayStartParams") or {}, group.get("resources") or {}
    container = group["template"]["spec"]["containers"][0].get("resources", {})
    limits = {**container.get("requests", {}), **container.get("limits", {})}
    gpus = next((amount for key, amount in limits.items() if key.endswith("gpu") or "/mig-" in key), 0)
    cpus = str(options.get("num-cpus", stated.get("CPU", limits.get("cpu", 0))))
    return {
        "CPU": math.ceil(float(cpus[:-1]) / 1000 if cpus.endswith("m") else float(cpus)),
        "GPU": float(options.get("num-gpus", stated.get("GPU", gpus))),
    }
