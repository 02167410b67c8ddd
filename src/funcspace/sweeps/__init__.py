"""Any question over a grid, with a store that resumes, on threads or a cluster."""
