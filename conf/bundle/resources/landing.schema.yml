resources:
  schemas:
    landing:
      catalog_name: ${var.catalog}
      name: landing
      comment: Volumes where files arrive.
      lifecycle:
        prevent_destroy: true
      grants:
        - principal: ${var.pipeline}
          privileges: [USE_SCHEMA]
        - principal: ${var.devices}
          privileges: [USE_SCHEMA]
        - principal: ${var.gis_admins}
          privileges: [USE_SCHEMA]
        - principal: ${var.experiment_authors}
          privileges: [USE_SCHEMA]
