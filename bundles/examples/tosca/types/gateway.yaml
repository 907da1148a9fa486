tosca_definitions_version: tosca_simple_yaml_1_0
node_types:
  tosca.nodes.Image:
    derived_from: tosca.nodes.Root
  example.nodes.Gateway:
    derived_from: tosca.nodes.Root
    interfaces:
      Standard:
        create: https://downloads.example/gateway/install.sh
