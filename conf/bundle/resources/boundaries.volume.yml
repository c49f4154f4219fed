resources:
  volumes:
    boundaries_files:
      catalog_name: ${var.catalog}
      schema_name: ${resources.schemas.landing.name}
      name: boundaries
      comment: Field outlines to publish.
      volume_type: MANAGED
      lifecycle:
        prevent_destroy: true
      grants:
        - principal: ${var.pipeline}
          privileges: [READ_VOLUME]
        - principal: ${var.gis_admins}
          privileges: [READ_VOLUME, WRITE_VOLUME]
