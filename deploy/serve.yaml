# Rayfeed on a running Ray cluster: serve deploy deploy/serve.yaml
#
# Every node needs Rayfeed installed, and before `ray start` the variables of ray.env and its own RAYFEED_… settings.
# Replica counts are settings too.
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000
logging_config:
  encoding: JSON
  enable_access_log: false
applications:
  - name: ranker
    import_path: rayfeed.cluster.apps:ranker
    route_prefix: null
  - name: api
    import_path: rayfeed.cluster.apps:api
    route_prefix: /
  - name: stream
    import_path: rayfeed.cluster.apps:stream
    route_prefix: /v1/feed/stream
