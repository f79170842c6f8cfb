def test_the_image_has_what_rays_autoscaler_runs_on_the_head(deploy):
    [install] = [
        line for line in (deploy / "Dockerfile").read_text().splitlines() if "apt-get install" in line
    ]
    assert {"openssh-client", "rsync"} <= set(install.split())
