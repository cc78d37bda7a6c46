"""`work-on`, `handoff`, `retry`, `cancel` and `process-reports`: short calls into the driver."""
