"""Deep models in a project. Only the process that `sandbox` starts loads torch; others read its predictions."""
