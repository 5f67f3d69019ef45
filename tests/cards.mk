# More tests, fixtures and pages: cards.
