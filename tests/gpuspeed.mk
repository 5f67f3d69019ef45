# More tests, fixtures and pages: gpuspeed.
