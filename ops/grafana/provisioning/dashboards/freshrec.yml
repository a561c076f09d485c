apiVersion: 1
providers:
  - {name: freshrec, folder: freshrec, type: file, options: {path: /etc/grafana/dashboards}}
