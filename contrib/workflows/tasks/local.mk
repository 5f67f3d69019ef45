tasksdir = $(pkgdatadir)/tasks
dist_tasks_DATA = contrib/workflows/tasks/gsm8k.jq contrib/workflows/tasks/math500.jq \
	contrib/workflows/tasks/choice.jq contrib/workflows/tasks/perplexity.jq \
	contrib/workflows/tasks/humaneval.jq
