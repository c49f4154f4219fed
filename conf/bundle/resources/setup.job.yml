resources:
  jobs:
    setup:
      name: Acrelake setup
      description: Makes the tables and views, and applies conf/bundle/acrelake.yml. Run it after a deploy.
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
        - task_key: setup
          job_cluster_key: main
          libraries:
            - whl: ../../../dist/*.whl
            - maven:
                coordinates: ${var.sedona}
          python_wheel_task:
            package_name: acrelake
            entry_point: acrelake_job
            parameters:
              - setup
              - --catalog=${var.catalog}
              - --registry=${resources.schemas.registry.name}
              - --settings=${workspace.file_path}/conf/bundle/acrelake.yml
