# scripts/demo.sh plays these hosts on loopback, and writes demo.sources with the archive's key.
stowage: 1
images: [registry.example/greeter:1.0]
git: [https://git.example/charts]
files: [https://files.example/greeting.txt]
apt:
  sources: [demo.sources]
  packages: [greeter] # Its dependency, greeter-data, comes with it.
