# More tests, fixtures and pages: peers.
