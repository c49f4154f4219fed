resources:
  schemas:
    bronze:
      catalog_name: ${var.catalog}
      name: bronze
      comment: Raw payloads. The pipeline appends to them, and nobody edits them.
      lifecycle:
        prevent_destroy: true
      grants:
        - principal: ${var.pipeline}
          privileges: [USE_SCHEMA, CREATE_TABLE]
