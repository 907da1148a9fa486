site_name: harbour
registry: registry.example
disk_images:
  - name: gateway-disk
    url: https://disks.example/gateway-3.1.qcow2
    checksum: sha256:5f70bf18a086007016e948b04aed3b82103a36bea41755b6cddfaf10ace3c6ef
