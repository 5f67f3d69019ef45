# More tests, fixtures and pages: drafts.
