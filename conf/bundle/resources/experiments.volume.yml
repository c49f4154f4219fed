resources:
  volumes:
    experiments_files:
      catalog_name: ${var.catalog}
      schema_name: ${resources.schemas.landing.name}
      name: experiments
      comment: Experiment definitions, as YAML files.
      volume_type: MANAGED
      lifecycle:
        prevent_destroy: true
      grants:
        - principal: ${var.pipeline}
          privileges: [READ_VOLUME]
        - principal: ${var.experiment_authors}
          privileges: [READ_VOLUME, WRITE_VOLUME]
