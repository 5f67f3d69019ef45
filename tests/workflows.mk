# More tests, fixtures and pages, of the workflows.
BATS_TESTS += tests/sbatch.bats
EXTRA_DIST += tests/sshd.bats
