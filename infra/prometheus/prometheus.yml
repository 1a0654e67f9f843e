# For docker-compose.yml. docs/monitoring.md has the form for processes on one machine.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: agristream
    # A service's name resolves to each of its containers, so scaling needs no change here.
    dns_sd_configs:
      - names: [worker, api, scheduler]
        type: A
        port: 9300
        refresh_interval: 15s
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: service
