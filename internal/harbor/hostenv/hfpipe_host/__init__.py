"""The host environment of hfpipe."""
