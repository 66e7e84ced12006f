"""Where files are: a local folder, an SFTP server or an S3 bucket."""
