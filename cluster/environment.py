"""The variables that Ray Serve and Rayfeed's processes want, on one machine and on a cluster."""

FOR_SERVE = {
    "RAY_SERVE_THROUGHPUT_OPTIMIZED": "1",
    "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH": "rayfeed.serve.shortcut.middlewares",
    "RAY_SERVE_REQUEST_PATH_LOG_BUFFER_SIZE": "1",  # Or an error would wait for a thousand more lines.
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.2",  # Halves the controller's idle load.
    # A dead proxy is noticed in 3 s, not 30. One that is only slow, on a busy machine, is left alone.
    "RAY_SERVE_PROXY_HEALTH_CHECK_PERIOD_S": "1",
    "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S": "30",
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "120",
    "RAY_SERVE_HAPROXY_METRICS_ENABLED": "0",  # Python would parse a log line for each request.
    "RAY_SERVE_HAPROXY_TUNE_BUFSIZE": "32768",  # Even a long page passes in one piece.
    "RAY_LOGGING_CONFIG_ENCODING": "JSON",
}

FOR_WORKERS = {
    # Processes are our parallelism. Idle library threads would only spin.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # A batch's arrays take megabytes. By default glibc returns them each time, and faults them in again.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
}

FOR_A_CLUSTER = FOR_SERVE | FOR_WORKERS | {"RAY_SERVE_ENABLE_HA_PROXY": "1"}
