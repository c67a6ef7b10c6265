"""The TensorBoard tab: its routes, its queue of jobs, the worker that converts, and the cache of results."""
