"""The checks of sampling."""
