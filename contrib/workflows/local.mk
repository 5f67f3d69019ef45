dist_pkgdata_DATA += contrib/workflows/align.mk contrib/workflows/align.jq
dist_pkgdata_DATA += contrib/workflows/make-task.bash contrib/workflows/make-run.bash
dist_pkgdata_DATA += contrib/workflows/make-report.bash contrib/workflows/shards.bash
dist_pkgdata_DATA += contrib/workflows/grader.jq contrib/workflows/compare.jq
dist_pkgdata_DATA += contrib/workflows/report.jq contrib/workflows/report-page.jq
dist_pkgdata_DATA += contrib/workflows/report-plot.jq
dist_pkgdata_SCRIPTS += contrib/workflows/make-step
dist_pkgdata_SCRIPTS += contrib/workflows/slurm-run contrib/workflows/parallel-run
