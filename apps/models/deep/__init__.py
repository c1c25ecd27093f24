"""Deep models in a project. Only `job_process` loads torch; other processes read its stored predictions."""
