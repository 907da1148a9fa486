# A chart to render. Only its own values name its image. scripts/demo.sh adds this file if helm is there.
stowage: 1
charts:
  - repository: https://charts.example
    name: greeter
    version: ^1.0
