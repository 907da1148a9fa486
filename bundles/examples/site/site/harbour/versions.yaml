# This site tries the next release first.
schema: pegleg/SoftwareVersions/v1
metadata:
  schema: metadata/Document/v1
  name: software-versions
  replacement: true
  layeringDefinition:
    abstract: false
    layer: site
    parentSelector:
      name: global-versions
    actions:
      - method: merge
        path: .
data:
  charts:
    ledger:
      reference: v1.5.0
  images:
    ledger:
      api: registry.example/platform/ledger:1.5.0
