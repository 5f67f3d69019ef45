# More tests, fixtures and pages: samplers.
