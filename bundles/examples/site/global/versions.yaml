# What every site runs. Plan one with: stowage plan bundles/examples/site --site harbour
schema: pegleg/SoftwareVersions/v1
metadata:
  schema: metadata/Document/v1
  name: software-versions
  labels:
    name: global-versions
  layeringDefinition:
    abstract: false
    layer: global
data:
  charts:
    ledger:
      type: git
      location: https://git.example/platform/charts
      subpath: ledger
      reference: v1.4.0
  images:
    ledger:
      api: registry.example/platform/ledger:1.4.0
      db_init: registry.example/library/postgres:16.3
  files:
    kubelet: https://downloads.example/kubernetes/v1.30.2/node-linux-amd64.tar.gz
  packages:
    named:
      socat: socat
    repositories:
      main_archive:
        url: https://apt.example/debian
        distributions: [bookworm]
        components: [main]
        subrepos: [updates]
