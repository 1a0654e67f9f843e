apiVersion: 1

providers:
  - name: agristream
    folder: agristream
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
