resources:
  jobs:
    telemetry:
      name: Acrelake telemetry
      description: Devices' files to Bronze, Silver and Gold.
      trigger:
        file_arrival:
          url: /Volumes/${var.catalog}/${resources.schemas.landing.name}/${resources.volumes.telemetry_files.name}/
          wait_after_last_change_seconds: 61 # Lets the rest of a set of files arrive.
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
        - task_key: bronze
          email_notifications: # The job goes on, and so does not count as failed.
            on_failure: ["${var.notify}"]
          job_cluster_key: main
          libraries: &libraries
            - whl: ../../../dist/*.whl
            - maven:
                coordinates: ${var.sedona}
          python_wheel_task:
            package_name: acrelake
            entry_point: acrelake_job
            parameters:
              - bronze
              - --catalog=${var.catalog}
              - --registry=${resources.schemas.registry.name}
              - --folder=/Volumes/${var.catalog}/${resources.schemas.landing.name}/${resources.volumes.telemetry_files.name}/
              - --source=telemetry
        - task_key: silver
          depends_on: [{ task_key: bronze }]
          run_if: ALL_DONE # One refused file must not hold up those that landed.
          max_retries: 2
          job_cluster_key: main
          libraries: *libraries
          python_wheel_task:
            package_name: acrelake
            entry_point: acrelake_job
            parameters:
              - silver
              - --catalog=${var.catalog}
              - --registry=${resources.schemas.registry.name}
        - task_key: gold
          depends_on: [{ task_key: silver }]
          max_retries: 2
          job_cluster_key: main
          libraries: *libraries
          python_wheel_task:
            package_name: acrelake
            entry_point: acrelake_job
            parameters:
              - gold
              - --catalog=${var.catalog}
              - --registry=${resources.schemas.registry.name}
