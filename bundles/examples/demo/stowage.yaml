# A chart to render. Its image is named only in the chart's own values. scripts/demo.sh adds this file if helm is there.
stowage: 1
charts:
  - repository: https://charts.example
    name: greeter
    version: ^1.0
