"""How kernels are compiled, cached and run on threads. Nothing here knows of trees."""
