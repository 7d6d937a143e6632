apiVersion: 1
providers:
  - name: Rayfeed
    type: file
    options:
      path: /etc/grafana/dashboards
