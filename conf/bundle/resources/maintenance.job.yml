resources:
  jobs:
    maintenance:
      name: Acrelake maintenance
      description: Compacts and vacuums every table.
      schedule:
        quartz_cron_expression: 0 0 3 ? * SUN
        timezone_id: UTC
      max_concurrent_runs: 1
      queue:
        enabled: true
      timeout_seconds: 21600
      email_notifications:
        on_failure: ["${var.notify}"]
      job_clusters:
        - job_cluster_key: main
          new_cluster: ${var.cluster}
      tasks:
        - task_key: maintain
          job_cluster_key: main
          libraries:
            - whl: ../../../dist/*.whl
            - maven:
                coordinates: ${var.sedona}
          python_wheel_task:
            package_name: acrelake
            entry_point: acrelake_job
            parameters:
              - maintain
              - --catalog=${var.catalog}
              - --registry=${resources.schemas.registry.name}
