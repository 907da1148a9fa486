# What Stowage carries across the gap. `stowage plan stowage.yaml` lists it, and
# `stowage bundle stowage.yaml` fetches it. Paths are relative to this file.
# `stowage generate schema` prints a JSON Schema for your editor.
stowage: 1

images:
  - alpine:3

# charts:
#   - repository: https://charts.example
#     name: shop
#     version: ^1.2
#     values: [prod.yaml]

# git:
#   - url: https://git.example/platform
#     refs: [main, "v1.*"]                 # every branch and tag, by default

# files:
#   - url: https://downloads.example/tool.tar.gz
#     checksum: https://downloads.example/SHA256SUMS   # or sha256:HEX
#   - path: scripts/

# apt:
#   sources: [site.sources]
#   packages: [socat]
#   installed: [web-host.txt]              # a host's /var/lib/dpkg/status

# rpm:
#   sources: [el9.repo]
#   packages: [socat, "@core"]
#   installed: [db-host.txt]               # a host's `rpm -qa`
#   variables: {releasever: "9"}

# include: [clusters/edge]                 # other documents, of any kind
