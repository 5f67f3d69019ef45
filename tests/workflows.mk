# More tests, fixtures and pages, of the workflows.
BATS_TESTS += tests/sbatch.bats tests/report.bats
EXTRA_DIST += tests/sshd.bats tests/fixtures/workflows
