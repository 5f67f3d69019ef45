# From checkpoints and tasks to a table of scores; see align-workflows(7).
#
#     CHECKPOINTS = run/step-1000 run/step-2000
#     BASELINE = run/step-0
#     TASKS = gsm8k hellaswag
#     DATA = evals
#     DEVICES = cuda:0 cuda:1
#     include PREFIX/share/align/align.mk
#
# Times are never trusted for inputs.  Each make digests every task and checkpoint anew into *.key
# files, which are replaced only when their contents change, and the real work depends on those.

align_share := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))
align_step := $(align_share)/make-step

DATA ?= .
DEVICES ?= auto
RESULTS ?= results

align_baseline := $(patsubst %/,%,$(strip $(BASELINE)))
align_checkpoints := $(patsubst %/,%,$(CHECKPOINTS))
align_checkpoints := $(filter-out $(align_checkpoints),$(align_baseline)) $(align_checkpoints)
align_shards := $(shell seq 0 $$(($(words $(DEVICES)) - 1)))

align_quote = '$(subst ','\'',$1)'

# Of the task $1.  arc_easy is of the kind arc, and a task with a grader needs no kind.
align_kinds = $(or $($1.kind),$1 $(firstword $(subst _, ,$(subst -, ,$1))))
align_module = $(firstword $(wildcard $(foreach kind,$(align_kinds),./$(kind).jq \
	$(align_share)/tasks/$(kind).jq)) $(if $($1.kind),,$(if $($1.grader),/dev/null)))
align_task = $(foreach part,align_module DATA $1.data $1.examples $1.shots $1.grader, \
	$(call align_quote,$($(part)))) $(OPTIONS) $($1.options)

# Of the checkpoint $1, and of its run on the task $2.
align_flat = $(subst /,--,$(1:/%=%))
align_folder = $(RESULTS)/$(align_flat)
align_path = -c $(call align_quote,$(or $($1.checkpoint),$1))
align_run = $(align_folder)/$2
align_options = $(OPTIONS) $($2.options) $($1.options) $(align_path)
align_prompts = $(RESULTS)/$2.$(if $(filter --chat,$(align_options)),chat-)prompts
align_markers = $(align_shards:%=$(align_run)/shard-%-of-$(words $(DEVICES)).done)

## Mistakes in the Makefile, before any work

align_names := $(align_checkpoints) $(TASKS)
align_settings := \
	$(foreach task,$(TASKS),$(addprefix $(task).,kind data examples shots grader options)) \
	$(foreach name,$(align_checkpoints),$(addprefix $(name).,checkpoint step options))
align_syntax := : ; = % , ( ) [ ] * ? & | < > ' " ` \ $$ \#

$(foreach list,CHECKPOINTS TASKS DEVICES RESULTS,$(if $(strip $($(list))),, \
	$(error $(list) is empty; set it above the include line)))
$(if $(word 2,$(RESULTS)),$(error RESULTS cannot hold a space))
$(if $(word 2,$(BASELINE)),$(error BASELINE is one checkpoint; for a path with a space, use a \
	plain name, and give the path in NAME.checkpoint))
$(foreach name,$(align_names) $(RESULTS),$(foreach mark,$(align_syntax), \
	$(if $(findstring $(mark),$(name)),$(error make cannot take the $(mark) in $(name); use a \
	plain name, and give the path in NAME.checkpoint or NAME.data))))
$(if $(filter-out $(words $(align_names)),$(words $(sort $(call align_flat,$(align_names))))), \
	$(error a name occurs twice among CHECKPOINTS and TASKS))
$(if $(findstring /,$(TASKS)),$(error a task's name cannot hold a /; give the path in TASK.data))
$(if $(filter . ..,$(align_checkpoints)), \
	$(error give the checkpoint . or .. a name, and its path in NAME.checkpoint))
$(foreach variable,$(filter-out $(align_names) $(align_settings),$(.VARIABLES)), \
	$(if $(filter $(align_names),$(basename $(variable))),$(error $(variable) is no setting; a task \
	has .kind .data .examples .shots .grader .options, a checkpoint .checkpoint .step .options)))
$(foreach task,$(TASKS), \
	$(if $(call align_module,$(task)),,$(error there is no $(or $($(task).kind),$(task)).jq; write \
	it, or set $(task).kind to one of: $(basename $(notdir $(wildcard $(align_share)/tasks/*.jq))))) \
	$(if $(filter --tokenizer% --adapter% --numerics% --kv-dtype% --quantize% --gate-dir%, \
	$($(task).options)),$(error $(task).options: the tokenizer, adapter, numerics and gates belong \
	to a checkpoint's options)))
$(foreach name,$(align_checkpoints),$(if $(filter --encoding% --input-format%,$($(name).options)), \
	$(error $(name).options: the encoding and format of the data belong to a task's options)))

## Rules

# align_all FILE,CHECKPOINTS: that file of each of their runs.
align_all = $(foreach name,$2,$(TASKS:%=$(call align_folder,$(name))/%/$1))
align_rivals := $(if $(align_baseline),$(filter-out $(align_baseline),$(align_checkpoints)))

.PHONY: report align-always
report: $(call align_all,score.json,$(align_checkpoints)) \
		$(call align_all,differences.json,$(align_rivals))
	@$(align_step) report $(RESULTS) '$(call align_flat,$(align_baseline))' '$(strip $(TASKS))' \
		$(call align_flat,$(align_checkpoints))

$(RESULTS)/baseline.key: align-always
	@$(align_step) baseline-key $@ '$(align_baseline)'

# A step that writes several files is a target of its own.  The files follow it with an empty
# recipe, after which make looks at their times again.
define align_task_rules
.PHONY: align-task-$1
align-task-$1:
	@$(align_step) task-keys $(RESULTS)/$1 $$(call align_task,$1)
$(addprefix $(RESULTS)/$1.,prompts.key options.key grades.key): align-task-$1 ;

$(addprefix $(RESULTS)/$1.,prompts.jsonl chat-prompts.jsonl): $(RESULTS)/$1.prompts.key
	@$(align_step) prompts $$@ $$(call align_task,$1)
endef

define align_checkpoint_rules
.PHONY: align-checkpoint-$1
align-checkpoint-$1: | $(TASKS:%=align-task-%)
	@$(align_step) fingerprint $(align_folder)/fingerprint.json $1 \
		$$(call align_quote,$$(strip $$($1.step))) '$(DEVICES)' $$(OPTIONS) $$($1.options) \
		$$(call align_path,$1)
$(addprefix $(align_folder)/,fingerprint.json options.key): align-checkpoint-$1 ;
endef

# Preparing reads all the weights, so a run whose keys stand is spared it.  No key covers a template
# that a kind names, or a file that was removed.
align_prepared = $(addprefix $(align_run)/,requests.jsonl receipt.json results.key)
align_kinds_with_templates := $(shell grep -ls -e --chat-template ./*.jq)
align_unsure = $(or $(filter $(align_kinds_with_templates),$(call align_module,$2)), \
	$(filter-out $(wildcard $(align_prepared)),$(align_prepared)))

# The markers are secondary, so that other DEVICES alone do not put a finished run out of date.
define align_run_rules
$(align_run)/prepared: $(align_folder)/options.key $(RESULTS)/$2.options.key $(align_prompts).jsonl \
		$(if $(align_unsure),align-always)
	@$(align_step) prepare $$@ $(align_prompts) '$(DEVICES)' $$(call align_options,$1,$2)
$(align_prepared): $(align_run)/prepared ;

.SECONDARY: $(align_markers)
$(align_markers): $(align_run)/shard-%-of-$(words $(DEVICES)).done: $(align_run)/results.key
	@$(align_step) shard $$@ $$* $(align_prompts) '$(DEVICES)' $$(call align_options,$1,$2)

$(align_run)/results.jsonl: $(align_markers)
	@$(align_step) merge $$@ $(words $(DEVICES))

$(align_run)/score.json: $(align_run)/results.jsonl $(RESULTS)/$2.grades.key
	@$(align_step) score $$@ $(align_prompts) $$(call align_task,$2)
endef

define align_rival_rules
$(align_run)/differences.json: $(align_run)/score.json \
		$(call align_run,$(align_baseline),$2)/score.json $(RESULTS)/baseline.key
	@$(align_step) compare $$@ $(call align_run,$(align_baseline),$2) $1 $(align_baseline) $2
endef

$(foreach task,$(TASKS),$(eval $(call align_task_rules,$(task))))
$(foreach name,$(align_checkpoints),$(eval $(call align_checkpoint_rules,$(name))) \
	$(foreach task,$(TASKS),$(eval $(call align_run_rules,$(name),$(task)))))
$(foreach name,$(align_rivals), \
	$(foreach task,$(TASKS),$(eval $(call align_rival_rules,$(name),$(task)))))
