dist_pkgdata_DATA += contrib/workflows/align.mk contrib/workflows/align.jq
dist_pkgdata_DATA += contrib/workflows/report.jq contrib/workflows/shards.bash
dist_pkgdata_SCRIPTS += contrib/workflows/make-step
dist_pkgdata_SCRIPTS += contrib/workflows/slurm-run contrib/workflows/parallel-run
