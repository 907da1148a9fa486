# This chart names nothing itself: substitution gives it its source and its images.
schema: armada/Chart/v1
metadata:
  schema: metadata/Document/v1
  name: ledger
  layeringDefinition:
    abstract: false
    layer: global
  substitutions:
    - src: {schema: pegleg/SoftwareVersions/v1, name: software-versions, path: .charts.ledger}
      dest: {path: .source}
    - src: {schema: pegleg/SoftwareVersions/v1, name: software-versions, path: .images.ledger}
      dest: {path: .values.images.tags}
data:
  chart_name: ledger
  release: ledger
  namespace: ledger
