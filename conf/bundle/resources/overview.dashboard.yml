resources:
  dashboards:
    overview:
      display_name: Acrelake
      warehouse_id: ${var.warehouse_id}
      embed_credentials: false # A viewer sees only what their own grants allow.
      permissions:
        - group_name: ${var.researchers}
          level: CAN_RUN
      serialized_dashboard: # Inline, because only here do the schemas' names get their prefix.
        datasets:
          - name: acreage
            displayName: acreage
            queryLines:
              - |
                SELECT CAST(season AS STRING) AS season, operation_type, sum(covered_acres) AS acres
                FROM `${var.catalog}`.${resources.schemas.gold.name}.acreage
                GROUP BY 1, 2
          - name: held
            displayName: held
            queryLines:
              - |
                SELECT reason, kind, count(*) AS records
                FROM `${var.catalog}`.${resources.schemas.silver.name}.quarantine LATERAL VIEW explode(reasons) AS reason
                GROUP BY 1, 2
          - name: runs
            displayName: runs
            queryLines:
              - |
                SELECT date_trunc('DAY', started_at) AS day, status, count(*) AS runs
                FROM `${var.catalog}`.${resources.schemas.registry.name}.runs
                WHERE started_at > current_timestamp() - INTERVAL 30 DAYS
                GROUP BY 1, 2
          - name: events
            displayName: events
            queryLines:
              - |
                SELECT day, operation_type, count(*) AS events
                FROM `${var.catalog}`.${resources.schemas.silver.name}.events
                GROUP BY 1, 2
        pages:
          - name: overview
            displayName: Overview
            layout:
              - position: { x: 0, "y": 0, width: 3, height: 6 }
                widget:
                  name: acreage
                  queries:
                    - name: main_query
                      query:
                        datasetName: acreage
                        disaggregated: true
                        fields:
                          - { name: season, expression: "`season`" }
                          - { name: acres, expression: "`acres`" }
                          - { name: operation_type, expression: "`operation_type`" }
                  spec:
                    version: 3
                    widgetType: bar
                    frame: { showTitle: true, title: Acres covered }
                    encodings:
                      x: { fieldName: season, scale: { type: categorical } }
                      "y": { fieldName: acres, scale: { type: quantitative } }
                      color: { fieldName: operation_type, scale: { type: categorical } }
              - position: { x: 3, "y": 0, width: 3, height: 6 }
                widget:
                  name: events
                  queries:
                    - name: main_query
                      query:
                        datasetName: events
                        disaggregated: true
                        fields:
                          - { name: day, expression: "`day`" }
                          - { name: events, expression: "`events`" }
                          - { name: operation_type, expression: "`operation_type`" }
                  spec:
                    version: 3
                    widgetType: bar
                    frame: { showTitle: true, title: Events anchored }
                    encodings:
                      x: { fieldName: day, scale: { type: temporal } }
                      "y": { fieldName: events, scale: { type: quantitative } }
                      color: { fieldName: operation_type, scale: { type: categorical } }
              - position: { x: 0, "y": 6, width: 3, height: 6 }
                widget:
                  name: held
                  queries:
                    - name: main_query
                      query:
                        datasetName: held
                        disaggregated: true
                        fields:
                          - { name: reason, expression: "`reason`" }
                          - { name: records, expression: "`records`" }
                          - { name: kind, expression: "`kind`" }
                  spec:
                    version: 3
                    widgetType: bar
                    frame: { showTitle: true, title: Records in quarantine }
                    encodings:
                      x: { fieldName: reason, scale: { type: categorical } }
                      "y": { fieldName: records, scale: { type: quantitative } }
                      color: { fieldName: kind, scale: { type: categorical } }
              - position: { x: 3, "y": 6, width: 3, height: 6 }
                widget:
                  name: runs
                  queries:
                    - name: main_query
                      query:
                        datasetName: runs
                        disaggregated: true
                        fields:
                          - { name: day, expression: "`day`" }
                          - { name: runs, expression: "`runs`" }
                          - { name: status, expression: "`status`" }
                  spec:
                    version: 3
                    widgetType: bar
                    frame: { showTitle: true, title: Runs in the last 30 days }
                    encodings:
                      x: { fieldName: day, scale: { type: temporal } }
                      "y": { fieldName: runs, scale: { type: quantitative } }
                      color: { fieldName: status, scale: { type: categorical } }
