"""Where files are: a local folder or an SFTP server."""
