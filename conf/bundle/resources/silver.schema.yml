resources:
  schemas:
    silver:
      catalog_name: ${var.catalog}
      name: silver
      comment: Checked, deduplicated and anchored records, and the quarantine.
      lifecycle:
        prevent_destroy: true
      grants:
        - principal: ${var.pipeline}
          privileges: [USE_SCHEMA, CREATE_TABLE]
        - principal: ${var.researchers}
          privileges: [USE_SCHEMA, SELECT]
        - principal: ${var.gis_admins}
          privileges: [USE_SCHEMA, SELECT]
