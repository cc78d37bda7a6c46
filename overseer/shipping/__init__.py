"""`publish`, `gate`, `merge`, `ship` and `record`: short calls into the driver, or views of its report."""
