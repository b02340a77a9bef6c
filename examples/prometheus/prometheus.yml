global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: sluice
    # Unless the node has http.open, give Prometheus a token that has the scope read:
    # authorization: {credentials_file: /etc/prometheus/sluice-token}
    static_configs:
      - targets: ["127.0.0.1:8080"]
