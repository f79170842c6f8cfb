# Adds Prometheus and Grafana to the cluster of compose.yaml:
#   export GRAFANA_PASSWORD=$(openssl rand -hex 16)
#   docker compose -f deploy/compose.yaml -f deploy/compose.monitoring.yaml up --build --wait
services:
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - prometheus:/prometheus
    secrets: [ray_token]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.1
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to a password for Grafana's admin user}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/evotune.json
      # Each of these would call out.
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./monitoring/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./monitoring/grafana-provider.yaml:/etc/grafana/provisioning/dashboards/evotune.yaml:ro
      - ./monitoring/grafana-dashboard.json:/etc/grafana/dashboards/evotune.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

secrets:
  ray_token:
    environment: RAY_AUTH_TOKEN

volumes:
  grafana:
  prometheus:
