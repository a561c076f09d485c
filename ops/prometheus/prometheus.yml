# For docker-compose.yml. `make stack` keeps all but the targets.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: freshrec
    authorization:
      credentials_file: /run/secrets/read_key
    dns_sd_configs:
      - {names: [worker, trainer], type: A, port: 9100, refresh_interval: 15s}
      - {names: [lookup], type: A, port: 8080, refresh_interval: 15s}
