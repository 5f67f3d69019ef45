# The lm-evaluation-harness backend, as a source folder for pip.
lm_evaldir = $(pkgdatadir)/lm-eval
dist_lm_eval_DATA = contrib/lm-eval/pyproject.toml contrib/lm-eval/align_lm_eval.pth
lm_eval_packagedir = $(lm_evaldir)/align_lm_eval
dist_lm_eval_package_DATA = contrib/lm-eval/align_lm_eval/__init__.py \
	contrib/lm-eval/align_lm_eval/checkpoint.py contrib/lm-eval/align_lm_eval/commands.py \
	contrib/lm-eval/align_lm_eval/hook.py contrib/lm-eval/align_lm_eval/model.py \
	contrib/lm-eval/align_lm_eval/options.py contrib/lm-eval/align_lm_eval/py.typed
