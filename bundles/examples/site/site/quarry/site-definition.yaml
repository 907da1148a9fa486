schema: pegleg/SiteDefinition/v1
metadata:
  schema: metadata/Document/v1
  name: quarry
  layeringDefinition:
    abstract: false
    layer: site
data:
  site_type: edge
