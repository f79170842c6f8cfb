apiVersion: 1
providers:
  - name: evotune
    type: file
    options:
      path: /etc/grafana/dashboards
