global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: dispatch
    scheme: https
    tls_config: { ca_file: /run/secrets/tls.crt }
    authorization: { credentials_file: /run/secrets/metrics-token }
    static_configs:
      - targets: ["worker-1:8443", "worker-2:8443"]
