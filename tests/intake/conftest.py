from tests.locations.site import local_site, sftp_site, site

__all__ = ["local_site", "sftp_site", "site"]
