# Values for a chart that the site installs with Helm.
image:
  registry: registry.example
  repository: platform/gateway
  tag: "2.10"
