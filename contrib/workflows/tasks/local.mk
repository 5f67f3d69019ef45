tasksdir = $(pkgdatadir)/tasks
dist_tasks_DATA = contrib/workflows/tasks/gsm8k.jq contrib/workflows/tasks/math500.jq \
	contrib/workflows/tasks/choice.jq contrib/workflows/tasks/perplexity.jq \
	contrib/workflows/tasks/humaneval.jq contrib/workflows/tasks/hellaswag.jq \
	contrib/workflows/tasks/mmlu.jq contrib/workflows/tasks/arc.jq
dist_pkgdata_DATA += contrib/workflows/math-answer.jq contrib/workflows/math-parse.jq \
	contrib/workflows/math-value.jq contrib/workflows/math-compare.jq
