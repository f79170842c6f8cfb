"""Where runs are kept: files, leases and journals, in a folder or an S3 bucket."""
