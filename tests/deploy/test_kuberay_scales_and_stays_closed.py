import json
from importlib.metadata import version

import jsonschema
import kubernetes_validate
import pytest
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

OLDEST_KUBERNETES = "1.29"


def closed(schema):
    """Forbids unknown properties, which the published schema lets pass."""
    if isinstance(schema, dict):
        for child in [*schema.get("properties", {}).values(), schema.get("items")]:
            closed(child)
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)
    return schema


@pytest.fixture(scope="module")
def schema(deploy):
    path = deploy.parents[1] / "shared/data/kuberay/rayclusters.schema.json"
    if not path.exists():
        pytest.skip(f"needs the v1 schema of KubeRay's RayCluster at {path}")
    return jsonschema.Draft4Validator(closed(json.loads(path.read_text())))


@pytest.fixture
def objects(load):
    return {document["kind"]: document for document in load("kuberay.yaml")}


@pytest.fixture
def cluster(objects):
    return objects["RayCluster"]


def groups(cluster):
    return [cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]]


def test_the_cluster_fits_kuberays_schema(schema, cluster):
    schema.validate(cluster)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda spec: spec.update(authOption=spec.pop("authOptions")),
        lambda spec: spec["authOptions"].update(mode="tokens"),
        lambda spec: spec["workerGroupSpecs"][1].update(maxReplicas="4"),
        lambda spec: spec["headGroupSpec"]["template"]["spec"]["containers"][0].update(volumeMount=[]),
    ],
    ids=["misspelt key", "unknown value", "wrong type", "misspelt key in a container"],
)
def test_kuberays_schema_catches_a_slip(schema, cluster, spoil):
    spoil(cluster["spec"])
    assert not schema.is_valid(cluster)


def test_the_rest_and_each_pod_fit_kubernetes_schemas_until_a_key_is_misspelt(objects):
    pods = [{"apiVersion": "v1", "kind": "Pod", **g["template"]} for g in groups(objects.pop("RayCluster"))]
    for document in [*objects.values(), *pods]:
        kubernetes_validate.validate(document, OLDEST_KUBERNETES, strict=True)
    policy = objects["NetworkPolicy"]
    policy["spec"]["ingres"] = policy["spec"].pop("ingress")
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(policy, OLDEST_KUBERNETES, strict=True)


def test_rays_autoscaler_reads_a_gpu_group_that_scales_from_zero(cluster):
    assert cluster["spec"]["enableInTreeAutoscaling"]
    cluster["metadata"]["namespace"] = "default"
    types = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]
    assert types["headgroup"]["resources"]["CPU"] == 0
    assert types["gpu"]["resources"]["GPU"] == 1
    assert types["gpu"]["min_workers"] == 0 < types["gpu"]["max_workers"]


def test_it_names_this_ray_and_only_options_that_it_has(cluster, ray_start):
    assert cluster["spec"]["rayVersion"].split(".")[:2] == version("ray").split(".")[:2]
    for group in groups(cluster):
        ray_start("ray start " + " ".join(f"--{k}={v}" for k, v in group["rayStartParams"].items()))


def test_the_dashboard_takes_a_token_and_no_other_pod_reaches_it(objects, cluster):
    head = cluster["spec"]["headGroupSpec"]
    assert cluster["spec"]["authOptions"] == {"mode": "token"}
    assert head["serviceType"] == "ClusterIP" and not head.get("enableIngress")
    policy, nodes = objects["NetworkPolicy"]["spec"], {"ray.io/cluster": cluster["metadata"]["name"]}
    assert policy["podSelector"] == {"matchLabels": nodes}
    strangers = [r for r in policy["ingress"] if r.get("from") != [{"podSelector": {"matchLabels": nodes}}]]
    assert [rule.get("ports") for rule in strangers] == [[{"port": 8080}]]


def test_every_node_mounts_the_store_where_the_image_expects_it(objects, cluster, image_env):
    claim = objects["PersistentVolumeClaim"]
    assert claim["spec"]["accessModes"] == ["ReadWriteMany"]
    for group in groups(cluster):
        pod = group["template"]["spec"]
        [volume], [mount] = pod["volumes"], pod["containers"][0]["volumeMounts"]
        assert volume["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
        assert mount == {"name": volume["name"], "mountPath": image_env["EVOTUNE_STORAGE"]}
