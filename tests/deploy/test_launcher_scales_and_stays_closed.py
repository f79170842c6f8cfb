import click
import jsonschema
import pytest
from ray.autoscaler._private.util import prepare_config, validate_config


@pytest.fixture
def config(load):
    """With the launcher's defaults filled in, as `ray up` does before it calls AWS."""
    return prepare_config(*load("aws.yaml"))


def test_it_fits_rays_schema(config):
    validate_config(config)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda config: config.update(auth_mod=config.pop("auth_mode")),
        lambda config: config["docker"].update(run_option=[]),
        lambda config: config["available_node_types"]["gpu"].update(max_workers="4"),
    ],
    ids=["misspelt key", "misspelt key under docker", "wrong type"],
)
def test_rays_schema_catches_a_slip(config, spoil):
    spoil(config)
    with pytest.raises(jsonschema.ValidationError):
        validate_config(config)


def test_each_machine_fits_the_ec2_api_until_a_key_is_misspelt(config):
    botocore = pytest.importorskip("botocore.session")
    from botocore.exceptions import ParamValidationError
    from botocore.validate import validate_parameters

    shape = botocore.get_session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for node in config["available_node_types"].values():
        request = {**node["node_config"], "MinCount": 1, "MaxCount": 1}
        validate_parameters(request, shape)
        assert request["InstanceType"] in shape.members["InstanceType"].enum
        with pytest.raises(ParamValidationError):
            validate_parameters({**request, "ImageID": "ami-0"}, shape)


def test_nodes_run_one_valid_ray_start_and_none_of_the_launchers_defaults(config, ray_start):
    commands = {key: value for key, value in config.items() if key.endswith("_commands") and value}
    [head], [worker] = commands.pop("head_start_ray_commands"), commands.pop("worker_start_ray_commands")
    assert not commands
    assert ray_start(head)["autoscaling_config"] == "~/ray_bootstrap_config.yaml"
    assert ray_start(worker)["address"] == f"$RAY_HEAD_IP:{ray_start(head)['port']}"
    with pytest.raises(click.NoSuchOption):
        ray_start(f"{head} --dashbord-host=127.0.0.1")


def test_the_dashboard_takes_a_token_and_listens_on_loopback(config, ray_start):
    assert config["auth_mode"] == "token"
    assert ray_start(*config["head_start_ray_commands"])["dashboard_host"] == "127.0.0.1"
    assert "security_group" not in config["provider"]


def test_runs_outlive_the_machines_and_gpus_scale_from_zero(config):
    assert any(option.startswith("--env=EVOTUNE_STORAGE=s3://") for option in config["docker"]["run_options"])
    gpu = config["available_node_types"]["gpu"]
    assert gpu["resources"]["GPU"] and gpu["min_workers"] == 0 < gpu["max_workers"]
