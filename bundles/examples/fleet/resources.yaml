# stowage plan bundles/examples/fleet/resources.yaml --schema bundles/examples/fleet/schema.yaml \
#   --image-url 'https://disks.example/fleet/{name}.raw'
images:
  default: worker~debian-12+generic~20260105
  gpu: worker~debian-12+gpu~20260105
deployment:
  batch:
    count: 12
    flavor: c16.m64
  training:
    count: 2
    flavor: g1.c8.m40
    image: gpu
    start: 2026-03-02
