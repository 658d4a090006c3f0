"""The kernel language, its cache and its threads. Nothing here knows of trees."""
