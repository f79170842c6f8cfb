# A run's metrics come from its driver, which runs on the head.
global:
  scrape_interval: 10s

scrape_configs:
  - job_name: ray
    static_configs:
      - targets: ["head:8080"]
