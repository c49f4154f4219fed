resources:
  volumes:
    telemetry_files:
      catalog_name: ${var.catalog}
      schema_name: ${resources.schemas.landing.name}
      name: telemetry
      comment: Machines' and sensors' files. Boundaries in them are not published.
      volume_type: MANAGED
      lifecycle:
        prevent_destroy: true
      grants:
        - principal: ${var.pipeline}
          privileges: [READ_VOLUME]
        - principal: ${var.devices}
          privileges: [READ_VOLUME, WRITE_VOLUME]
