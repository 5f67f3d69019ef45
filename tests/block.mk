# More tests, fixtures and pages: block.
