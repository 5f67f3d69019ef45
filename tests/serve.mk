# More tests, fixtures and pages: serve.
