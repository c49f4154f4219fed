resources:
  schemas:
    gold:
      catalog_name: ${var.catalog}
      name: gold
      comment: Answers, such as acreage for each field.
      lifecycle:
        prevent_destroy: true
      grants:
        - principal: ${var.pipeline}
          privileges: [USE_SCHEMA, CREATE_TABLE]
        - principal: ${var.researchers}
          privileges: [USE_SCHEMA, SELECT]
        - principal: ${var.gis_admins}
          privileges: [USE_SCHEMA, SELECT]
