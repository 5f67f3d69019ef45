# More tests, fixtures and pages: blockgpu.
