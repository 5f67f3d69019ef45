# More tests, fixtures and pages: replies.
