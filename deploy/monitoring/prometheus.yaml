# A run's metrics come from its driver, which runs on the head.
global:
  scrape_interval: 10s

scrape_configs:
  - job_name: ray
    # Ray's metrics take the cluster's token, as its dashboard does.
    authorization:
      credentials_file: /run/secrets/ray_token
    static_configs:
      - targets: ["head:8080"]
