global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files: [alerts.yaml]

# To be told of alerts, name your Alertmanager:
# alerting:
#   alertmanagers:
#     - static_configs: [{ targets: ["alertmanager:9093"] }]

scrape_configs:
  - job_name: rayfeed # the alerts look for this name
    authorization:
      credentials_file: /run/secrets/metrics_token # rayfeed token prometheus --role admin --ttl 365d
    # One target for each instance. Any replica answers for all of it, so a second would count everything twice.
    static_configs:
      - targets: ["rayfeed:8000"]
