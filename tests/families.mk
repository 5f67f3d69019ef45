# More tests, fixtures and pages, of the families.
