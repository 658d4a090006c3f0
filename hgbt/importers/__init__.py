"""Reads other libraries' model files, which are not to be trusted. It needs neither library."""
