resources:
  jobs:
    register:
      name: Acrelake register
      description: Registers experiment files, which sets off the experiments job.
      trigger:
        file_arrival:
          url: /Volumes/${var.catalog}/${resources.schemas.landing.name}/${resources.volumes.experiments_files.name}/
          wait_after_last_change_seconds: 61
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
        - task_key: register
          job_cluster_key: main
          libraries:
            - whl: ../../../dist/*.whl
            - maven:
                coordinates: ${var.sedona}
          python_wheel_task:
            package_name: acrelake
            entry_point: acrelake_job
            parameters:
              - register
              - --catalog=${var.catalog}
              - --registry=${resources.schemas.registry.name}
              - --folder=/Volumes/${var.catalog}/${resources.schemas.landing.name}/${resources.volumes.experiments_files.name}/
