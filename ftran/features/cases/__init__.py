"""`ftran test`: cases that try a request type on a scratch database."""
