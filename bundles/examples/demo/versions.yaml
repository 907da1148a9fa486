# The artifacts of stowage.yaml, as an Airship versions document names them.
schema: pegleg/SoftwareVersions/v1
metadata:
  schema: metadata/Document/v1
  name: software-versions
data:
  charts:
    greeter:
      type: git
      location: https://git.example/charts
      subpath: greeter
      reference: main
  images:
    greeter:
      api: registry.example/greeter:1.0
  files:
    greeting: https://files.example/greeting.txt
  packages:
    unnamed:
      - greeter # Its dependency, greeter-data, comes with it.
