# See docs/databricks.md. The workspace comes from your Databricks CLI profile.
bundle:
  name: acrelake

include:
  - conf/bundle/resources/*.yml

artifacts:
  acrelake:
    type: whl
    path: .
    build: python3 -m build --wheel
    dynamic_version: true # Else a redeploy of the same version may run the old wheel.

variables:
  catalog:
    description: An existing catalog to hold the lake's schemas.
  warehouse_id:
    description: The SQL warehouse that the dashboard runs on.
  node_type:
    description: The cloud's machine type, such as m6i.xlarge, Standard_D4ds_v5 or n2-standard-4.
  pipeline:
    description: Who the jobs run as, and so the only one who writes tables. In prod, a service principal's application id.
  notify:
    description: The address that is told of failures.
  devices:
    description: The group that may drop telemetry.
    default: acrelake-devices
  gis_admins:
    description: The group that may publish boundaries.
    default: acrelake-gis-admins
  researchers:
    description: The group that may read Silver, Gold and the registry.
    default: acrelake-researchers
  experiment_authors:
    description: The group that may register experiments. Their own code runs as the pipeline, so trust them as you do it.
    default: acrelake-experiment-authors
  runtime:
    description: Its Spark must be the one in `sedona`; 17.3.x-scala2.13 takes sedona-spark-shaded-4.0_2.13.
    default: 18.x-scala2.13
  sedona:
    description: Sedona's Maven coordinates.
    default: org.apache.sedona:sedona-spark-shaded-4.1_2.13:1.9.1
  cluster:
    description: Every job's cluster. Sedona needs classic compute in Dedicated mode.
    type: complex
    default:
      spark_version: ${var.runtime}
      node_type_id: ${var.node_type}
      data_security_mode: SINGLE_USER
      autoscale: { min_workers: 1, max_workers: 4 }
      spark_conf:
        spark.sql.session.timeZone: UTC
        spark.executorEnv.POLARS_MAX_THREADS: "1" # Spark already gives each core a task.
      spark_env_vars:
        SCARF_NO_ANALYTICS: "true" # Sedona otherwise reports its use over the network.

targets:
  dev:
    default: true
    mode: development # Schemas get your own prefix, and triggers are paused.
    variables:
      pipeline: ${workspace.current_user.userName}
      notify: ${workspace.current_user.userName}

  prod:
    mode: production
    workspace:
      root_path: /Workspace/Users/${var.pipeline}/.bundle/${bundle.name}/${bundle.target}
    resources:
      jobs:
        setup: &as_pipeline
          run_as:
            service_principal_name: ${var.pipeline}
        telemetry: *as_pipeline
        boundaries: *as_pipeline
        sources: *as_pipeline
        register: *as_pipeline
        experiments: *as_pipeline
        maintenance: *as_pipeline
