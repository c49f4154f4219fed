resources:
  jobs:
    experiments:
      name: Acrelake experiments
      description: Runs the experiments that are stale, and no others.
      trigger:
        table_update:
          table_names: # Not `runs`, which this job writes.
            - ${var.catalog}.${resources.schemas.registry.name}.changes
            - ${var.catalog}.${resources.schemas.registry.name}.experiments
          condition: ANY_UPDATED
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
        - task_key: list
          job_cluster_key: main
          libraries: &libraries
            - whl: ../../../dist/*.whl
            - maven:
                coordinates: ${var.sedona}
          notebook_task:
            notebook_path: ../../../notebooks/jobs/stale_experiments.py
            base_parameters:
              catalog: ${var.catalog}
              registry: ${resources.schemas.registry.name}
        - task_key: any_stale
          depends_on: [{ task_key: list }]
          condition_task:
            op: GREATER_THAN
            left: "{{tasks.list.values.count}}"
            right: "0"
        - task_key: each_stale
          depends_on: [{ task_key: any_stale, outcome: "true" }]
          for_each_task:
            inputs: "{{tasks.list.values.stale}}"
            concurrency: 4
            task:
              task_key: experiment
              job_cluster_key: main
              libraries: *libraries
              python_wheel_task:
                package_name: acrelake
                entry_point: acrelake_job
                parameters:
                  - experiment
                  - --catalog=${var.catalog}
                  - --registry=${resources.schemas.registry.name}
                  - --id={{input}}
