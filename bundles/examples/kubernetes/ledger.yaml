# Plan this folder with: stowage plan bundles/examples/kubernetes
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger
spec:
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      initContainers:
        - name: migrate
          image: registry.example/platform/ledger-migrate:1.4.0
      containers:
        - name: api
          image: registry.example/platform/ledger:1.4.0
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: dump
              image: registry.example/library/postgres:16.3
