"""Reading tree files and writing results. Each format has a module, which describes it."""
