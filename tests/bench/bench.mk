$(BUILD)/objects/tests/bench/%.o: tests/bench/%.c $(BUILD)/options
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/bench: $(addprefix $(BUILD)/objects/tests/bench/,bench.o workloads.o timing.o) $(STATIC)
	$(LINK_PROGRAM)
