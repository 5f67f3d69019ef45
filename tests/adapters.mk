# More tests, fixtures and pages: adapters.
