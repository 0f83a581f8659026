"""Stored files, on disk or on S3: the storage layer, a build's parts, plan and manifest, and results versions."""
