LECTURE := $(BUILD)/examples/lecture

.PHONY: lecture pictures

$(LECTURE)/surface $(LECTURE)/batches: $(BUILD)/objects/examples/lecture/plot.o

examples: $(LECTURE)/surface $(LECTURE)/batches

# Only the default data set may be absent: a folder that the user names must load.
LECTURE_HAS_DATA = $(or $(filter-out file,$(origin DATA)),$(wildcard $(DATA)/*))

lecture: $(LECTURE)/surface $(LECTURE)/batches ## Draw the optimizers at work into build/lecture/; ARGS="--start W,B"
	@mkdir -p $(BUILD)/lecture
	@$(LECTURE)/surface --output $(BUILD)/lecture/surface.svg $(ARGS)
	@echo
	@$(if $(LECTURE_HAS_DATA),$(LECTURE)/batches --output $(BUILD)/lecture/batches.svg --data '$(DATA)',\
		echo 'Skipped batches.svg: $(DATA) has no data. Run `make setup` or name a folder with DATA=folder.')

pictures: $(LECTURE)/surface $(LECTURE)/batches ## Redraw docs/pictures/, on an idle machine
	@$(LECTURE)/surface --output docs/pictures/surface.svg
	@$(LECTURE)/batches --output docs/pictures/batches.svg --data '$(DATA)'
