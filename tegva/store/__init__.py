"""A build's files, on disk or on S3: storage, parts, plan and manifest."""
