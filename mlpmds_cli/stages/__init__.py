"""File-to-file steps: batches, threads and the cluster."""
