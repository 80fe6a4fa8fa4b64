"""Many files through the pipeline, on every core or a cluster, in a job that can be resumed."""
